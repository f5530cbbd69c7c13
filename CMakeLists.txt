cmake_minimum_required(VERSION 3.16.3)

project(MotionModel)

# PLACEHOLDER: the project has no public address yet. Change it here, and in SlicerExtension.json.
# The Extensions Index reads these lines as plain text, so they hold no variables.
set(EXTENSION_HOMEPAGE "https://example.org/MotionModel")
set(EXTENSION_CONTRIBUTORS "MotionModel contributors")
set(EXTENSION_DESCRIPTION "Predicts the 3D breathing motion of organs and tumours, now and ahead of time, from a 2D MRI or ultrasound cine. For research and teaching.")
set(EXTENSION_ICONURL "https://example.org/MotionModel/raw/main/Resources/MotionModel.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/MotionModel/raw/main/Resources/Screenshots/MotionTrack.png")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(MotionModel)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
