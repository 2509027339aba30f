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
Inputs matlab();
Inputs npy();
Inputs pack_index();
Inputs pth();
Inputs recordio();
Inputs safetensors();
Inputs sets();
Inputs tar();

}  // namespace flowrun::test::seeds
