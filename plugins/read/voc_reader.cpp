#include <algorithm>

#include "formats/files.hpp"
#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "plugins/read/box_reader.hpp"
#include "plugins/read/survey.hpp"
#include "plugins/read/voc/annotation.hpp"
#include "plugins/read/voc/layout.hpp"

namespace flowrun::read {
namespace {

const std::string& choose_image(const VocFiles& files, const std::string& stated_name, const Place& place) {
  if (files.images.size() == 1) return files.images[0];
  const std::string name = stated_name.substr(stated_name.find_last_of("/\\") + 1);
  const auto named =
      std::ranges::find_if(files.images, [&](const std::string& image) { return image.ends_with("/" + name); });
  if (named != files.images.end()) return *named;
  place.report("image_ambiguous", Action::refused,
               formatted("it could belong to {} or to {}\n  remove one of them, or name it in <filename>",
                         files.images[0], files.images[1]));
  return files.images[0];
}

class VocReader : public BoxReader {
 public:
  void describe(Schema& schema) {
    schema.summary(
        "Read images and boxes in Pascal VOC form. The folder holds Annotations/ and JPEGImages/, or xmls/ or "
        "annots/ and images/, or each XML beside its image. VOC counts pixels from 1, so xmin and ymin become one "
        "less.");
    schema.example("root = 'demo:shapes'\nsplit = 'val'");
    declare(schema, "A list in ImageSets/Main, a folder", "pixels");
    schema.param("annotations", places_.annotations, "The XML files' folder. If not set, it is found.");
    schema.param("images", places_.images, "The images' folder. If not set, it is found.");
    schema.param("subfolders", places_.subfolders, "Whether the folders below those two are read too.");
    schema.param("box_tag", dialect_.box_tag, "The element of an <object> that holds <xmin> and the others.");
    schema.param("fixed_class", dialect_.fixed_class, "If not empty, the class of every object, whatever its <name>.");
  }

  static Value recognize(const Value& request) {
    const VocGlance glance =
        glance_at_voc(request["folder"].text(), {given_path(request, "annotations"), given_path(request, "images")});
    std::vector<Value> votes;
    bool is_voc = false;
    for (const std::string& file : glance.annotations) {
      try {
        if (Value settings = voc_settings(read_file(file)); !settings.is_null()) votes.push_back(std::move(settings));
        is_voc = true;
      } catch (const Error&) {
        continue;  // the reader reports it
      }
    }
    if (!is_voc) return {};
    Proposal proposal(request, "Pascal VOC", 2, glance.splits);
    const auto usual =
        std::ranges::max_element(votes, {}, [&](const Value& vote) { return std::ranges::count(votes, vote); });
    for (const std::string& key : usual != votes.end() ? usual->keys() : std::vector<std::string>()) {
      proposal.set(key, (*usual)[key]);
      proposal.note(formatted("its first files call for {} = {}", key, to_json((*usual)[key])));
    }
    return proposal.table;
  }

  void setup(Setup& setup) {
    const std::vector<VocFiles> pairs = find_voc_files(split, places_, setup);
    const std::vector<Extract> extracts = extract_all(pairs, setup.run);
    auto next = extracts.begin();
    BoxCollector collector = make_collector({.counts_from_one = true});
    std::vector<BoxSample> samples;
    samples.reserve(pairs.size());
    std::string incomplete;  // a file with such an object
    bool has_complete = false;
    for (const VocFiles& files : pairs) {
      BoxSample& sample = samples.emplace_back(BoxSample{files.key, files.annotation, files.problem});
      if (!sample.problem.empty()) continue;
      const Extract& extract = *next++;
      const Place place{setup.node, files.annotation};
      if (extract.is_refused) {
        place.report("over_limit", Action::refused, extract.problem);
        samples.pop_back();
        continue;
      }
      sample.problem = extract.problem;
      if (!sample.problem.empty()) continue;
      const VocRemarks remarks = read_voc_extract(extract.bytes, dialect_, place, collector, sample);
      sample.file = choose_image(files, remarks.filename, place);
      has_complete = has_complete || remarks.complete_objects > 0;
      if (remarks.complete_objects < remarks.objects) incomplete = files.annotation;
    }
    if (!has_complete && !incomplete.empty()) {
      throw Refusal(
          formatted("no object has both a <name> and a <{}>, as in {}\n  set `box_tag` to the element that holds "
                    "<xmin>, or `fixed_class` if they have no names; `flowrun init` finds both",
                    dialect_.box_tag, incomplete));
    }
    adopt(std::move(samples), collector.classes, setup);
  }

 private:
  std::vector<Extract> extract_all(const std::vector<VocFiles>& pairs, const Value& run) const {
    std::vector<std::string> annotations;
    for (const VocFiles& files : pairs) {
      if (files.problem.empty()) annotations.push_back(files.annotation);
    }
    const std::string name = formatted("voc {} {} {} {}", voc_extract_version,
                                       storage::absolute(places_.annotations.value_or(split.root)).string(),
                                       split.by_key ? "" : split.name, dialect_.box_tag);
    return extract_from_files(annotations, name, run,
                              [&](std::string xml) { return extract_voc(std::move(xml), dialect_.box_tag); });
  }

  VocPlaces places_;
  VocDialect dialect_;
};

}  // namespace
}  // namespace flowrun::read

FLOWRUN_STAGE("voc_reader", flowrun::read::AcrossSplits<flowrun::read::VocReader>)
