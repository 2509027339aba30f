// What each mask and each image's header hold. Large data sets keep that in the user's cache folder.
#pragma once

#include <flowrun/value.hpp>

#include "plugins/read/mask/mask_image.hpp"
#include "plugins/read/mask/pairing.hpp"

namespace flowrun::read {

struct MaskSample {
  struct Use {
    Level stored;
    Level color;  // differs only in a palette
  };

  std::string key;
  std::string image;
  std::string mask;

  std::string problem;  // with the mask's contents, which leaves the rest unset
  bool is_refused = false;

  Size size;
  std::uint64_t checksum = 0;
  bool has_palette = false;
  bool is_turned = false;   // by an EXIF orientation of its own
  bool is_blended = false;  // most of its levels lie only in specks and thin lines, as along an antialiased edge
  std::vector<Use> levels;

  decode::ImageHeader header;  // of the image; without a size for an array, or if it is damaged
};

// The masks that have an image, by key. `run` is as in Setup.
std::vector<MaskSample> survey_masks(const MaskListing& files, const MaskFolders& folders, const MaskDecoding& decoding,
                                     const Value& run);

// Gives them their `header`.
void survey_images(std::span<MaskSample> samples, const MaskFolders& folders, const Value& run);

MaskImage read_mask(const std::string& file, const MaskDecoding& decoding);

}  // namespace flowrun::read
