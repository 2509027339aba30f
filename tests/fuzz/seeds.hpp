// Small sound inputs, from which the fuzzers start.
#pragma once

#include <string>
#include <vector>

namespace flowrun::test::seeds {

using Inputs = std::vector<std::string>;

Inputs annotations();
Inputs gzip();
Inputs images();
Inputs instances();
Inputs masks();
Inputs matlab();
Inputs npy();
Inputs pack_index();
Inputs pth();
Inputs recordio();
Inputs safetensors();
Inputs sets();
Inputs tables_of_images();
Inputs tar();
Inputs tiff();

}  // namespace flowrun::test::seeds
