"""Simulated cines with exact truth, made by code that shares nothing with the product.

``cases.case(kind, seed)`` draws one. ``runs`` hands cases to the product, and ``scores`` judges its answers.
"""
