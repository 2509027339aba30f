// Compiles a function for several instruction sets, of which the loader picks the best. Without `flatten`, GCC
// inlines nothing into them under any -march, such as an activated conda environment's, and their loops stay scalar.
#pragma once

#if defined(__x86_64__) && !defined(__clang__)
#define FLOWRUN_VECTORISED __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FLOWRUN_VECTORISED
#endif
