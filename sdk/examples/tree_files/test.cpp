#include <cstdio>
#include <flowrun/testing.hpp>

int main() {
  const flowrun::testing::Harness reader("tree_files", "root = 'demo:figures/val'");
  const auto last = reader.read(reader.count() - 1);
  const std::int64_t label = last.read("labels").values<const std::int64_t>()[0];
  const std::string name = reader.stream()["classes"].texts().at(std::size_t(label));

  std::printf("the last sample, %s, is a %s\n", last.key().c_str(), name.c_str());
  return reader.count() == 60 && name == "triangle" ? 0 : 1;
}
