cmake_minimum_required(VERSION 3.16.3...3.28)

project(MPUNet)

# Utilities/catalog_entry.py sets these three URLs when the extension is published.
set(EXTENSION_HOMEPAGE "")
set(EXTENSION_ICONURL "")
set(EXTENSION_SCREENSHOTURLS "")
set(EXTENSION_CATEGORY "Segmentation")
set(EXTENSION_CONTRIBUTORS "SlicerMPUNet contributors")
set(EXTENSION_DESCRIPTION "Segments glioma regions and prostate zones in MRI with MPU-Net, offline, on the GPU or the CPU. The bundled weights are for research, not for commercial or diagnostic use.")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(MPUNetSegmentation)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
