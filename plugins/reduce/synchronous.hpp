#pragma once

namespace flowrun::reduce {

// A trainer that has no `local_steps` sets this key of its stream, so that `all_reduce` does not suggest them.
inline constexpr const char* always_synchronous = "always_synchronous";

}  // namespace flowrun::reduce
