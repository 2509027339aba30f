#include "plugins/read/yolo/forms.hpp"

namespace flowrun::read {

void YoloForms::add(const YoloObject& object, const Place& place) {
  if (object.form >= YoloForm::polygon) lengths_.insert(object.numbers.size());
  Lines& lines = lines_[object.form];
  if (lines.count++ == 0) lines.first = place;
}

void YoloForms::report(YoloForm form, const char* kind, Action action, const char* message) const {
  if (!lines_.contains(form)) return;
  const auto& [first, count] = lines_.at(form);
  first.node.report({kind, action, first.file, first.line, message, count - 1});
}

void YoloForms::judge_sixth_numbers() const {
  report(YoloForm::sixth_number, "sixth_number", Action::refused,
         "its sixth number is no score from 0 to 1, and may be an angle\n  write a rotated box as its four corners, or "
         "set sixth_number = \"ignore\"");
  report(YoloForm::scored, "score_ignored", Action::noted, "its sixth number is taken for a score, and passed over");
}

void YoloForms::judge_polygons() const {
  const std::int64_t likely = count(YoloForm::likely_keypoints);
  const std::int64_t possible = likely + count(YoloForm::perhaps_keypoints);
  const std::int64_t all = possible + count(YoloForm::polygon);
  // Outlines differ in length, unless they are the four corners of rotated boxes.
  const bool is_uniform = all >= 5 && lengths_.size() == 1 && !lengths_.contains(8);
  const bool nearly_all_fit = 10 * possible >= 9 * all;
  const bool are_keypoints = 2 * likely > all || (nearly_all_fit && (is_uniform || 10 * likely >= all));
  if (!are_keypoints) return;
  report(likely > 0 ? YoloForm::likely_keypoints : YoloForm::perhaps_keypoints, "keypoints_undeclared", Action::refused,
         "it looks like a box with keypoints, and without `kpt_shape` would be read as a polygon\n  add `kpt_shape` to "
         "data.yaml, or set long_lines = \"keypoints\" or \"polygons\"");
}

}  // namespace flowrun::read
