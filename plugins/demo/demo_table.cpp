#include <algorithm>
#include <flowrun/stage.hpp>
#include <set>

#include "formats/formatted.hpp"
#include "formats/text.hpp"
#include "plugins/demo/scenes.hpp"

namespace flowrun::read {
namespace {

struct DemoTable {
  int revision = 1;

  void describe(Schema& schema) {
    schema.summary(
        "Write `demo:table`, 200 generated pictures of shapes, with a CSV file of the kinds that each shows, of its "
        "largest shape, and of how many it has.");
    schema.param("revision", revision, "Goes up when the data changes.");
  }

  void generate(const std::filesystem::path& folder) const {
    const Random random{std::uint64_t(revision)};
    std::string table = "image,labels,largest,count,split\n";
    for (unsigned number = 0; number < 200; ++number) {
      const std::string name = formatted("scene_{:03}.jpg", number);
      const std::vector<SceneObject> objects = draw_scene(folder / "images" / name, random.keyed(number)).objects;
      if (objects.empty()) continue;
      std::set<std::string> kinds;
      for (const SceneObject& object : objects) kinds.insert(shape_names.at(object.shape));
      table += formatted("{},{},{},{},{}\n", name, join(std::vector(kinds.begin(), kinds.end()), "|"),
                         shape_names.at(std::ranges::max(objects, {}, &SceneObject::side).shape), objects.size(),
                         number < 160 ? "train" : "val");
    }
    write_text(folder / "labels.csv", table);
  }
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("demo_table", flowrun::read::DemoTable)
