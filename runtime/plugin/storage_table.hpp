// flowrun_storage, which passes each path to the file system or to remote storage.
#pragma once

#include <flowrun/abi.h>

namespace flowrun::runtime {

const flowrun_storage& storage_table();

}  // namespace flowrun::runtime
