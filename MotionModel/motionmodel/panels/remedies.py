"""The library's messages in a panel's words: their remedies name options of the command line."""

import re
from functools import partial

_PANEL_WORDS = {
    # Motion Track
    r"with --correct\b": "with 'Correct it by each frame' ticked under Load",
    r"[Gg]ive --model\b": "choose a 3D image",
    r"(with|that) --setup\b": r"\1 the set-up under Load",
    r"Give --setup\b": "As the set-up, choose",
    r"(leave --method out|change --method)": "choose another method",
    r"(, and a model needs volumes\. To follow a cine alone,) use `track`": r"\1 choose None as the 3D image",
    r"Give its image with --drawn-on\b": "Open its own image first",
    r"Give the file that `fit` writes from the 3D images": "Open a model that was saved, or the 3D images themselves",
    r"with `reconstruct`": "in Motion Reconstruct",
    r"`reconstruct`": "Motion Reconstruct",
    r"Give them too, with --phases\b": "Choose the 4D image itself under Load",
    r"Put the RTPLAN beside it or give it with --plan, .*": "Put every RTPLAN of it in its folder.",
    # Live
    r"another --port or --host\b": "another port",
    r"Start `motionmodel serve` first": "Press Serve, or start `motionmodel serve` first",
    r"serve with --stamp-on-arrival\b": "watch a server started as `motionmodel serve --stamp-on-arrival`",
    r", in --landmarks or --roi\b": ", under Annotate",
    r"a plane of --drawn-on; image that plane, or serve a --model": "the tracked plane; image that, or use a 3D image",
    # Motion Train
    r"[Cc]hoose another --out\b": "train under a new name",
    r"(Use|give|train with) --device cpu(, or leave it out)?": "choose CPU under Run on",
    r"name its weights as `start` in the recipe": "choose that under Start from",
    r" in the recipe": " in a settings file",
    r"Add --train, or give some with --weights\b": "Tick 'Train the networks', or tick it with weights of your own",
    r"Leave --weights out(?=\.)": "Tick it without weights of your own",
    r"Name a --method\b": "Tick a method",
    r"Shorten --warm-up\b": "Use more of each cine",
    r"Give a 4D image, or a cine with --model\b": "Choose a 4D image, or a cine with a 3D image",
    r"Choose one with --series\b": "Put each in a folder of its own",
    r"(written by|from) `train`": r"\1 a training",
    # Any file
    r"Give (the seconds between frames with )?--(spacing|plane|interval)\b[^.]*(\.\d[^.]*)*": (
        "Save it again with its geometry and timing"
    ),
}


def in_panel_words(message: str) -> str:
    """``message``, with each remedy as a panel offers it. What replaces a capital letter has one too."""
    for pattern, replacement in _PANEL_WORDS.items():
        message = re.sub(pattern, partial(_in_like_case, replacement), message)
    return message


def _in_like_case(replacement: str, found: re.Match[str]) -> str:
    text = found.expand(replacement)
    return text[0].upper() + text[1:] if found[0][0].isupper() else text
