"""SimpleITK's own readers and writers, as truth. On Windows they too need help with a folder's name."""

import SimpleITK as sitk

from motionmodel.io.itk_paths import itk_path


def itk_read(path, *more):
    with itk_path(path) as name:
        return sitk.ReadImage(name, *more)


def itk_write(thing, path, *more, **options):
    with itk_path(path) as name:
        (sitk.WriteImage if isinstance(thing, sitk.Image) else sitk.WriteTransform)(thing, name, *more, **options)
