// What a reader proposes to `flowrun init`.
#pragma once

#include <flowrun/testing.hpp>

#include "tests/support/files.hpp"

namespace flowrun::test {

// `with` holds the flags of --set.
inline Value proposal_of(const testing::Harness& reader, const fs::path& folder, const Value& with = Value::table()) {
  const Value request = Value::table({{"folder", folder.string()}, {"holdout", 0.2}, {"with", with}});
  Value proposal;
  detail::check(reader.ability<flowrun_recognizer>(FLOWRUN_RECOGNIZER)
                    .first->recognize(ValueView(request).get(), proposal.receiver()));
  return proposal;
}

}  // namespace flowrun::test
