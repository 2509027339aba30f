#include "formats/encoding.hpp"
#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "formats/safetensors.hpp"
#include "formats/text.hpp"
#include "tests/support/files.hpp"

namespace flowrun::test {
namespace {

using namespace std::string_literals;

std::string with_length(const std::string& header) {
  std::string file(8, '\0');
  file[0] = char(header.size());
  return file + header;
}

TEST(Safetensors, IsWrittenAsTheFormatSaysWithWideTypesFirst) {
  const TemporaryFolder folder;
  std::array<std::uint8_t, 1> bytes{7};
  std::array<float, 1> floats{1.0F};
  write_safetensors(folder / "a", {{"b", Tensor::over(std::span(bytes))}, {"f", Tensor::over(std::span(floats))}},
                    Value::table({{"k", "v"}}));
  EXPECT_EQ(read_file(folder / "a"),
            with_length(R"({"__metadata__":{"k":"v"},"f":{"dtype":"F32","shape":[1],"data_offsets":[0,4]},)"
                        R"("b":{"dtype":"U8","shape":[1],"data_offsets":[4,5]}}     )") +
                "\0\0\x80\x3F\x07"s);
  EXPECT_THAT(message_of<fs::filesystem_error>([&] { write_safetensors(folder / "a", {}, Value::table()); }),
              mentions("File exists"));
}

TEST(Safetensors, AFileThatClaimsMoreThanItHasIsRefused) {
  const TemporaryFolder folder;
  const auto refusal = [&](const std::string& contents) {
    return message_of([&] { const SafetensorsFile file(folder.write("a", contents)); });
  };
  EXPECT_THAT(refusal("abc"), mentions("ends early"));
  EXPECT_THAT(refusal("\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x7F{}"), mentions("claims more bytes"));
  EXPECT_THAT(refusal(with_length(R"({"w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}})") + "1234"),
              mentions("w claims more bytes"));
  EXPECT_THAT(refusal(with_length(R"({"w":{"dtype":"F32","shape":[2],"data_offsets":[0,4]}})") + "1234"),
              mentions("does not fit its shape"));
}

TEST(Json, KeepsOrderTypesAndEveryBitOfANumber) {
  const Value value = Value::table({{"z", 0.1 + 0.2}, {"a", Value::list({1, 1.0, true, "é\n", {}})}});
  EXPECT_EQ(to_json(value), R"({"z":0.30000000000000004,"a":[1,1.0,true,"é\n",null]})");
  EXPECT_EQ(from_json(to_json(value)), value);
  EXPECT_THAT(message_of<Error>([] { from_json(std::string(100, '[')); }), mentions("nested over 64"));
}

TEST(Json, ALoneSurrogateIsReplacedAndNothingMayFollowTheValue) {
  EXPECT_EQ(from_json(R"("\udce9 \ud83d \ud83d\ude00 \\ud83d")").text(), "\uFFFD \uFFFD \U0001F600 \\ud83d");
  EXPECT_THAT(message_of<Error>([] { from_json(std::string("[1]\0[2]", 7)); }), mentions("not valid JSON"));
}

// As release 0.1 wrote them: the names of run folders are hashes of these.
TEST(Json, NumbersAndTextsKeepTheirSpelling) {
  EXPECT_EQ(to_json(Value::list({1e-4, 5e-5, -6.55e-11, 1e-300, 1e14, 1e15, 1e23, -0.0, NAN})),
            "[0.0001,5e-05,-6.55e-11,1e-300,100000000000000.0,1e+15,9.999999999999999e+22,-0.0,null]");
  EXPECT_EQ(to_json("\x1B\\u001B/\xE2\x82.\xED\xA0"), "\"\\u001b\\\\u001B/\uFFFD.\uFFFD\uFFFD\"");
  EXPECT_EQ(to_json(from_json(R"({"a": [1], "b": {}})"), 2), "{\n  \"a\": [\n    1\n  ],\n  \"b\": {}\n}");
}

TEST(Json, ALargeTableKeepsItsOrderAndOfARepeatedKeyTheLastValue) {
  std::string items;
  for (int i = 999; i > 0; --i) items += R"(,"n)" + std::to_string(i) + R"(":{"a":[],"b":{}})";
  const Value table = from_json(R"({"n0":1)" + items + R"(,"n0":[2]})");
  EXPECT_EQ(table.size(), 1000);
  EXPECT_EQ(to_json(table), R"({"n0":[2])" + items + "}");
}

TEST(Json, FaultsAreToldWithTheirPlaceAndNestingEndsAtTheLimit) {
  for (const char* text : {"", "[1,", R"({"a" 1})", "{} x", "\"\xFF\""}) {
    EXPECT_THAT(message_of<Error>([&] { from_json(text); }), mentions("not valid JSON", "line 1, column")) << text;
  }
  EXPECT_THAT(message_of<Error>([] { from_json("1e999"); }), mentions("not valid JSON", "overflow"));
  EXPECT_THAT(message_of<Error>([] { from_json("[NaN]"); }), mentions("not valid JSON", "not finite"));
  EXPECT_THAT(message_of<Error>([] { from_json("{\"a\\n\": \"\\n\\n\",\n  x}"); }), mentions("line 2, column 3"));
  const auto nested = [](std::size_t depth) { return std::string(depth, '[') + "1" + std::string(depth, ']'); };
  EXPECT_EQ(to_json(from_json(nested(64))), nested(64));
  EXPECT_THAT(message_of<Error>([&] { from_json(nested(65)); }), mentions("nested over 64"));
}

TEST(Json, ANewerFormatIsRefused) {
  const TemporaryFolder folder;
  EXPECT_THAT(message_of([&] { read_versioned_json(folder.write("a.json", R"({"format": 2})"), 1); }),
              mentions("a.json", "format 2", "upgrade"));
}

TEST(Text, ByteOrderMarksAndUtf16BecomeUtf8) {
  EXPECT_EQ(to_utf8("\xEF\xBB\xBFx"), "x");
  EXPECT_EQ(to_utf8("\xFF\xFEx\0\xE9\0\x3D\xD8\x00\xDE"s), "xé\U0001F600");
  EXPECT_EQ(to_utf8("\xFE\xFF\0x\x20\xAC"s), "x€");
  EXPECT_FALSE(is_utf8("caf\xE9"));
}

TEST(Text, Utf16WithoutAMarkOrWithHalfAPairIsRefused) {
  const TemporaryFolder folder;
  const auto refusal = [&](const std::string& bytes) {
    return message_of([&] { read_text(folder.write("a.txt", bytes)); });
  };
  for (const std::string& bytes : {"\0x\x20\xAC"s, "x\0y\0"s, "\xFF\xFE\0\0x\0\0\0"s}) {
    EXPECT_THAT(refusal(bytes), mentions("a.txt", "UTF-16 without a byte order mark", "save it as UTF-8"));
  }
  EXPECT_THAT(refusal("\xFF\xFE\x3D\xD8x\0"s), mentions("a.txt", "not valid UTF-16"));
  EXPECT_THAT(refusal("\xFF\xFEx\0y"s), mentions("a.txt", "not valid UTF-16"));
}

TEST(Text, OnlyACloseNameIsSuggested) {
  const std::vector<std::string> names{"flip", "probability", "learning_rate"};
  EXPECT_EQ(did_you_mean("filp", names), "did you mean \"flip\"? ");
  EXPECT_EQ(did_you_mean("rate", names), "did you mean \"learning_rate\"? ");
  EXPECT_EQ(did_you_mean("zebra", names), "");
}

TEST(Text, AValueIsSuggestedOnlyIfNoOtherCanBeMeant) {
  const std::vector<std::string> precisions{"float32", "bf16", "fp16"};
  for (const char* value : {"float16", "bfloat16", "float64", "half", "f16"}) {
    EXPECT_EQ(did_you_mean_value(value, precisions), "") << value;
  }
  EXPECT_EQ(did_you_mean_value("flaot32", precisions), "did you mean \"float32\"? ");
  EXPECT_EQ(did_you_mean_value("float", precisions), "did you mean \"float32\"? ");
  EXPECT_EQ(did_you_mean_value("FP16", precisions), "did you mean \"fp16\"? ");
}

TEST(Text, NamesCannotSteerTheTerminal) {
  EXPECT_EQ(printable("a\x1b[2J\r\n\x7f"), R"(a\x1b[2J\x0d\x0a\u007f)");
  for (const std::uint32_t code : {0x80U, 0x85U, 0x9BU, 0x9FU, 0x2028U, 0x202AU, 0x202EU, 0x2066U, 0x2069U}) {
    const std::string letter = to_utf8({'\xFE', '\xFF', char(code >> 8U), char(code)});
    EXPECT_EQ(printable(letter), formatted("\\u{:04x}", code));
  }
  // Alone, after a letter that is cut short, and as the end of an overlong ESC.
  EXPECT_EQ(printable("\x9B-\xE2\x9B-\xC0\x9B-\xE2"), R"(\x9b-\xe2\x9b-\xc0\x9b-\xe2)");
}

TEST(Text, NamesInAnyScriptStayAsTheyAre) {
  const std::string name = "Û ě 猫 שלום \u00A0\U0001F600 a\\b";  // the first two end in the byte 0x9b
  EXPECT_EQ(printable(name), name);
}

}  // namespace
}  // namespace flowrun::test
