// In a wheel, the trainer, the models, `nccl`, `mpi` and `parquet_reader` need libraries that may not be installed. A
// stand-in then takes the plugin's place. It has the same schema, so graphs that name it still load, and it refuses to
// be created.
#pragma once

#include <flowrun/abi.h>

#include <filesystem>

namespace flowrun::runtime {

// Only a stand-in has it.
inline constexpr const char* stand_in_ability = "stand_in";

// Null if the plugin can be loaded now. Throws for a plugin that cannot, and that is not the wheel's own.
const flowrun_plugin* stand_in_for(const std::filesystem::path& plugin);

}  // namespace flowrun::runtime
