#include "tests/fuzz/seeds.hpp"

#include <matio.h>

#include <opencv2/imgcodecs.hpp>

#include "formats/gzip.hpp"
#include "formats/npy.hpp"
#include "formats/pack_index.hpp"
#include "formats/safetensors.hpp"
#include "tests/support/files.hpp"

namespace flowrun::test::seeds {
namespace {

Inputs fixtures(const std::string& folder, const Inputs& names) {
  Inputs inputs;
  for (const std::string& name : names) {
    inputs.push_back(read_file(project_folder() / "tests/fixtures" / folder / name));
  }
  return inputs;
}

}  // namespace

Inputs annotations() {
  return {
      R"(c{"images": [{"id": 1, "file_name": "a\u00e9\ud83d\ude00\\.jpg", "width": 9, "height": 9.0, "coco_url": "x/a"}],
 "annotations": [{"image_id": 1, "category_id": "2", "bbox": [1, 2, NaN, 4e0], "iscrowd": true},
 {"segmentation": [[1, 2, 3, 4, 5, 6]], "more": {"a": null}}], "categories": [{"id": 2, "name": "cat"}]})",
      "ypath: ../a # b\ntrain:\n- 'it''s'\n- b\nval: [c, \"d\\\\e\"]\nkpt_shape: [1, 2]\n",
      "ykpt_shape: [2, 3]\nflip_idx: [1, 0]\nkpt_names: {0: [a, b]}\n",
      "ynames:\n  0: \"caf\\xE9\"\n  1: \"\\u732B\"\n",
      "ynames: {0: a,\n 1: b}\n",
      "ynames: [a, 'b, c']\n",
      "dtrain = a.txt\nnames = obj.names\n",
      "l0 0.5 0,5 1e-1 .2\r\n1.0,0.1,0.2,0.3,0.4,0.5,0.6\n# c\n",
      "tTitle\nname;value\n\"a;\"\"b\";1,5\n\nc;1.250,5\n",
      "ta,b\r\n1,2\r\n"};
}

Inputs gzip() { return {to_gzip(std::string(500, 'a') + "bc")}; }

Inputs images() {
  cv::Mat image(37, 45, CV_8UC3);
  cv::RNG(1).fill(image, cv::RNG::UNIFORM, 100, 140);
  Inputs inputs;
  const auto add = [&](const cv::Mat& pixels, const char* extension, const std::vector<int>& options = {}) {
    std::vector<std::uint8_t> bytes;
    cv::imencode(extension, pixels, bytes, options);
    inputs.emplace_back(bytes.begin(), bytes.end());
  };
  for (const int sampling : {cv::IMWRITE_JPEG_SAMPLING_FACTOR_420, cv::IMWRITE_JPEG_SAMPLING_FACTOR_422,
                             cv::IMWRITE_JPEG_SAMPLING_FACTOR_444}) {
    for (const int restarts : {0, 2}) {
      add(image, ".jpg",
          {cv::IMWRITE_JPEG_SAMPLING_FACTOR, sampling, cv::IMWRITE_JPEG_RST_INTERVAL, restarts,
           cv::IMWRITE_JPEG_OPTIMIZE, 1});
    }
  }
  add(image.reshape(1), ".jpg");
  for (const char* extension : {".png", ".webp", ".bmp", ".tiff", ".ppm", ".gif"}) add(image({0, 0, 3, 2}), extension);
  return inputs;
}

Inputs instances() {
  return {
      R"(c{"images": [], "categories": [{"id": 1, "name": "a", "keypoints": ["b"]}], "annotations": [
 {"segmentation": [[1, 2, 30.5, -4, 5, 60], [1, 1]], "keypoints": [1, 2, 2]},
 {"segmentation": {"counts": [8, 2, 38], "size": [6, 8]}}, {"segmentation": {"counts": "824Om0", "size": [6, 8]}}]})",
      R"(l{"imageData": "YWJj", "imageWidth": 9, "shapes": [{"label": "a", "points": [[1, 2], [9, 3], [4, 8]], "group_id": 1},
 {"label": "b", "shape_type": "point", "points": [[3, 3]], "group_id": 1},
 {"label": "a", "shape_type": "circle", "points": [[5, 5], [7, 5]]}, {"label": "c", "shape_type": "mask", "points": [[1, 1], [3, 2]],
 "mask": "iVBORw0KGgoAAAANSUhEUgAAAAMAAAACCAAAAAC4HznGAAAAEElEQVR4nGNgZGRkYGBgBAAAGwAF+PgxvQAAAABJRU5ErkJggg=="}]})"};
}

Inputs masks() {
  Inputs inputs{"# a\nsky:0,0,0::\n", "name,level\n\"a, b\",1\n", "1 2 3\ta b\n", "a\nb\n"};
  for (const int type : {CV_8UC1, CV_16UC1, CV_8UC3}) {
    std::vector<std::uint8_t> bytes;
    cv::imencode(".png", cv::Mat(cv::Mat::eye(5, 40, type)), bytes, {cv::IMWRITE_PNG_COMPRESSION, 0});
    inputs.emplace_back(bytes.begin(), bytes.end());
  }
  return inputs;
}

Inputs matlab() {
  const TemporaryFolder folder;
  Inputs inputs;
  for (const matio_compression compression : {MAT_COMPRESSION_NONE, MAT_COMPRESSION_ZLIB}) {
    mat_t* file = Mat_CreateVer((folder / "a.mat").c_str(), "seed", MAT_FT_MAT5);
    std::array<double, 6> values{1, 2, 3, 4, 5, 6};
    std::array<std::size_t, 2> shape{2, 3};
    matvar_t* variable = Mat_VarCreate("x", MAT_C_DOUBLE, MAT_T_DOUBLE, 2, shape.data(), values.data(), 0);
    Mat_VarWrite(file, variable, compression);
    Mat_VarFree(variable);
    Mat_Close(file);
    inputs.push_back(read_file(folder / "a.mat"));
  }
  return inputs;
}

Inputs npy() {
  std::array<float, 6> values{};
  std::string turned = to_npy({values.data(), DType::of<std::int16_t>(), {2, 2, 3}});
  turned.replace(turned.find("False"), 5, "True ");
  turned.replace(turned.find('<'), 1, ">");
  return {to_npy({values.data(), DType::of<float>(), {2, 3}}), turned};
}

Inputs pack_index() {
  PackIndex index{.stream = Value::table({{"classes", Value::list({"a"})}}),
                  .shard_sizes = {2048},
                  .entries = {{0, {0, 512}, 7}, {0, {512, 512}, 8}}};
  for (const std::string_view key : {"a", "bc"}) {
    index.keys.append(key);
    index.labels.append(std::array<std::int64_t, 1>{0});
  }
  return {index.bytes()};
}

Inputs pth() { return fixtures("pytorch", {"checkpoint.pth", "head.pth", "pickles.pth", "zip.pth"}); }

Inputs recordio() { return fixtures("foreign/recordio", {"parts.rec", "turned.rec", "boxes.rec"}); }

Inputs safetensors() {
  const TemporaryFolder folder;
  std::array<float, 6> values{};
  write_safetensors(
      folder / "a",
      {{"a", {values.data(), DType::of<float>(), {2, 3}}}, {"b", {values.data(), DType::of<std::uint8_t>(), {}}}},
      Value::table({{"key", "text"}}));
  return {read_file(folder / "a")};
}

Inputs tables_of_images() {
  return {"sep=;\nTitle\nimage;weight;split\n1;1,5;train\n02;2;train\n1;3,5;val\n",
          "path,labels,patient_id\ntrain\\a.png,\"['x', 'y']\",7\nval/b.jpg,['x'],8\n",
          "id\tx\ty\na\t1\tTRUE\nb\t0.0\t1\n"};
}

Inputs sets() {
  return {
      "data=a/${size}\nsize=.5\nrun.epochs=2", "train.flip={stage=\"blur\"}\ntrain.soft={stage='blur', after='flip'}",
      "train.more={stage='flip', before='resize', from=['flip', 'train.expand'], shares=[1, 2]}\nval.resize.size=[1, "
      "2]",
      "train.trainer.optimizer=sgd\ntrain.trainer.optimizer.momentum=0.9\ntrain.flip.stage=rotate\nvars.size={a=1}"};
}

Inputs tar() { return fixtures("foreign/arrays", {"gnu.tar", "pax.tar", "ustar.tar"}); }

Inputs tiff() {
  return fixtures("tiff", {"uint16-planar-tiles-zstd.tif", "uint12-packed.tif", "uint16-pages.tif", "palette.tif"});
}

}  // namespace flowrun::test::seeds
