#include <flowrun/testing.hpp>
#include <set>

#include "formats/formatted.hpp"
#include "formats/json.hpp"
#include "tests/support/files.hpp"

namespace flowrun::test {
namespace {

class CsvReader : public ::testing::Test {
 protected:
  void add_images(std::initializer_list<const char*> names = {"images/001.jpg", "images/002.jpg",
                                                              "images/003.jpg"}) const {
    for (const char* name : names) folder.write(name, "x");
  }

  testing::Harness open(const std::string& parameters = "") const {
    return testing::Harness("csv_reader", formatted("root = '{}'\n{}", folder.path().string(), parameters));
  }

  // "KEY=class;", "KEY=[labels];" or "KEY=(numbers);" of each, with the keys' stems unless they are to be `whole`.
  static std::string contents(const testing::Harness& reader, bool whole = false) {
    const std::vector<std::string> classes = reader.stream()["classes"].texts();
    std::string text;
    for (std::int64_t i = 0; i < reader.count(); ++i) {
      const testing::OwnedSample sample = reader.read(i);
      std::string own;
      if (sample.find("targets")) {
        for (const float value : sample.read("targets").values<float>()) own += formatted("({})", value);
      } else {
        for (const std::int64_t label : sample.read("labels").values<std::int64_t>()) {
          own += (own.empty() ? "" : "+") + classes.at(std::size_t(label));
        }
        if (sample.read("labels").shape.rank() == 1) own = "[" + own + "]";
      }
      text += formatted("{}={};", whole ? sample.key() : fs::path(sample.key()).stem().string(), own);
    }
    return text;
  }

  std::string reading(const std::string& table, const std::string& parameters = "") const try {
    folder.write("labels.csv", table);
    return contents(open(parameters));
  } catch (const Refusal& refusal) {
    return refusal.what();
  }

  TemporaryFolder folder;
};

TEST_F(CsvReader, ATableReadsTheSameHoweverItIsSaved) {
  add_images();
  std::string utf16 = "\xFF\xFE";
  for (const char letter : std::string("file\tclass\r\n1\t7\r\n2\t8\r\n3\t7\r\n")) utf16 += {letter, '\0'};
  for (const std::string& table : std::vector<std::string>{
           "image,label\n001.jpg,7\n002.jpg,8\n003.jpg,7\n", utf16, "003,7\n002,8\n001,7",
           "\xEF\xBB\xBFsep=;\r\nCells of May, by hand\r\n;;\r\n;Bild;;Klasse\r\n;1;;7,0\r\n;;;\r\n;2;;8\r\n;3;;7\r\n",
           ",id,class\n0,1.0,7.0\n1,2.0,8.0\n2,3.0,7.0\n", "label|path\n7|./images/001.JPG\n8|002.dcm\n7|003\n",
           "path,label\nC:\\Users\\me\\001.jpg,7\n\"/old/images/002.jpg\", 8 \npath,label\n=\"003\",\"7\"\n"}) {
    EXPECT_EQ(reading(table), "001=7;002=8;003=7;") << table;
  }
}

TEST_F(CsvReader, ArraysAreTakenByTheirExtension) {
  add_images({"a.npy", "b.npy", "a.jpg"});
  EXPECT_EQ(reading("file,class\na.npy,cat\nb,dog\n", "extension = 'npy'"), "a=cat;b=dog;");
}

TEST_F(CsvReader, TheCellsTellClassesFromLabelsAndNumbers) {
  add_images();
  const auto of = [&](const char* header, const char* first, const char* second, const char* third) {
    return reading(formatted("id;{}\n1;{}\n2;{}\n3;{}\n", header, first, second, third));
  };
  EXPECT_EQ(of("weight", "1,5", "2", "-0,25"), "001=(1.5);002=(2);003=(-0.25);");
  EXPECT_EQ(to_json(open().stream()["fields"]["targets"]["names"]), R"(["weight"])");
  EXPECT_DOUBLE_EQ(open().stream()["fields"]["targets"]["mean"].items().at(0).real(), 3.25 / 3);
  EXPECT_EQ(of("finding", "b c|a", "", "a"), "001=[a+b c];002=[];003=[a];");
  EXPECT_TRUE(open().stream()["fields"]["labels"]["several"].flag());
  EXPECT_EQ(of("labels", "a b", "b", "a"), "001=[a+b];002=[b];003=[a];");
  EXPECT_EQ(of("labels", "['a', 'b']", "[]", "['b']"), "001=[a+b];002=[];003=[b];");
  EXPECT_EQ(of("label", "red oak", "red pine", "Red Oak"), "001=Red Oak;002=red pine;003=Red Oak;");
  EXPECT_EQ(of("a;b", "TRUE;1.0", "0;FALSE", "0;1.00e+00"), "001=[a+b];002=[];003=[b];");
  EXPECT_EQ(of("a;b", "1;1", "-1;-1", "-1;1"), "001=[a+b];002=[];003=[b];");
  EXPECT_EQ(of("a;b", "1;0", "0;1", "1;0"), "001=a;002=b;003=a;");
  EXPECT_EQ(reading("image,labels\n1,a;b\n2,a;c\n3,b;c\n"), "001=[a+b];002=[a+c];003=[b+c];");
}

TEST_F(CsvReader, WhatCouldBeReadInTwoWaysIsRefusedWithItsKey) {
  add_images();
  const std::string ages = "id,age\n1,31\n2,45\n3,8\n";
  EXPECT_THAT(reading(ages), mentions("labels.csv:1", "class_columns = \"age\"", "target_columns = \"age\""));
  EXPECT_EQ(reading(ages, "target_columns = 'Age'"), "001=(31);002=(45);003=(8);");
  const std::string trees = "id,tree\n1,red oak\n2,oak\n3,pine\n";
  EXPECT_THAT(reading(trees), mentions("labels.csv:2", "\"red oak\"", "label_separator"));
  EXPECT_EQ(reading(trees, "class_columns = '2'"), "001=red oak;002=oak;003=pine;");
  EXPECT_EQ(reading(trees, "label_columns = 'tree'"), "001=[oak+red];002=[oak];003=[pine];");
  EXPECT_THAT(reading("id,dx,sex\n1,a,m\n2,b,f\n3,a,f\n"), mentions("\"dx\", \"sex\"", "class_columns"));
  EXPECT_THAT(reading("left,right,class\n1,2,a\n2,3,b\n3,1,a\n"), mentions("column 1 and column 2", "image_column"));
  EXPECT_THAT(reading("id,class\n1,A\n2,a\n3,b\n"), mentions("fold_case"));
  EXPECT_EQ(contents(open("fold_case = false")), "001=A;002=a;003=b;");
  EXPECT_THAT(reading("id,class,xmin,ymin,xmax,ymax\n1,a,1,1,5,5\n2,b,1,1,5,5\n"), mentions("a table of boxes"));
}

TEST_F(CsvReader, FaultsNameTheirCauseAndLine) {
  add_images();
  EXPECT_THAT(reading("id;class\n1;a\n1,23E+11;b\n"), mentions("labels.csv:3", "rounded", "as text"));
  EXPECT_THAT(reading("id;class\n4,56E+11;a\n1,23E+11;b\n"), mentions("labels.csv:2", "rounded"));
  EXPECT_THAT(reading("id,class\n1,a\n2,b\n001.jpg,b\n"), mentions("labels.csv:4", "line 2"));
  EXPECT_THAT(reading("id,y\n1,0.5\n2,1,5\n"), mentions("labels.csv:3", "decimal comma"));
  EXPECT_THAT(reading("id,y\n1,0.5\n2,1.5 kg\n3,2\n"), mentions("labels.csv:3", "1.5 kg"));
  EXPECT_THAT(reading("id;y\n1;940\n2;1.250\n", "target_columns = 'y'"), mentions("labels.csv:3", "thousands"));
  EXPECT_THAT(reading("id,a,b\n1,1,1\n2,0,-1\n"), mentions("labels.csv:3", "neither yes nor no"));
  EXPECT_THAT(reading("id,class\n1,a\n2,K\xE4se\n"), mentions("labels.csv:3", "UTF-8"));
  EXPECT_THAT(reading("id,class\n1,a\n2,b\n", "class_columns = 'clas'"), mentions("did you mean \"class\""));
  EXPECT_THAT(reading("PK\x03\x04"), mentions("workbook", "CSV UTF-8"));
  fs::rename(folder / "labels.csv", folder / "labels.xlsx");
  EXPECT_THAT(message_of([&] { open(); }), mentions("labels.xlsx", "CSV UTF-8"));
}

TEST_F(CsvReader, WhatHasNoPartnerIsSkippedAndCounted) {
  add_images({"1.jpg", "2.jpg", "3.jpg", "4.jpg", "5.jpg", "other/6.jpg"});
  folder.write("test.csv", "id\n5\n");
  EXPECT_EQ(reading("id,class\n9,c\n1,ant\n2,b\n3,NA\n1,Ant\n"), "1=Ant;2=b;");
  const Value findings = open().findings();
  std::set<std::string> found;
  for (const Value& finding : findings.items()) {
    found.insert(formatted("{} {}:{}", finding["kind"].text(), fs::path(finding["file"].text()).filename().string(),
                           finding["line"].integer()));
  }
  EXPECT_THAT(found, ::testing::ElementsAre("class_spelling labels.csv:3", "image_without_label 4.jpg:0",
                                            "label_without_image labels.csv:2", "row_twice labels.csv:6",
                                            "row_without_label labels.csv:5"));
  EXPECT_EQ(open().stream()["unreadable"]["count"].integer(), 1);
  folder.write("labels.csv", "id,class\n1,cat\n2,cat.\n");
  EXPECT_THAT(to_json(open().findings()), mentions("look alike"));
}

TEST_F(CsvReader, ANameNeverMeansAnotherSplitsImage) {
  add_images({"train/1.jpg", "train/2.jpg", "valid/1.jpg", "valid/3.jpg"});
  EXPECT_THAT(reading("id,class\n1,a\n2,b\n"), mentions("train/1.jpg or valid/1.jpg", "`images`"));
  EXPECT_EQ(reading("path,class\ntrain/1.jpg,a\nvalid/1.jpg,b\nvalid/2.jpg,a\n", "split = 'val'"), "1=b;");
  fs::remove(folder / "labels.csv");
  folder.write("train.csv", "id,tags\n1,a b\n2,b\n3,a\n");
  folder.write("val.csv", "id,tags\n1,b\n3,a\n");
  folder.write("sample_submission.csv", "id,tags\n1,a\n");
  EXPECT_EQ(contents(open("split = 'train'"), true), "train/1.jpg=[a+b];train/2.jpg=[b];");
  EXPECT_EQ(contents(open("split = 'val'"), true), "valid/1.jpg=[b];valid/3.jpg=[a];");
  EXPECT_THAT(message_of([&] { open(); }), mentions("train.csv", "val.csv", "`table`"));
}

TEST_F(CsvReader, FilesOfOneNameNeedAnExtension) {
  add_images({"1.bmp", "1.png", "2.bmp", "2.png"});
  EXPECT_THAT(reading("id,class\n1,a\n2,b\n"), mentions("1.bmp or 1.png", "`extension`"));
  EXPECT_EQ(contents(open("extension = '.BMP'"), true), "1.bmp=a;2.bmp=b;");
  fs::remove(folder / "2.bmp");
  EXPECT_EQ(reading("id,class\n1.bmp,a\n2.bmp,b\n"), "1=a;");
}

TEST_F(CsvReader, AColumnGivesTheSplitAndSharedGroupsAreFound) {
  add_images();
  const std::string table = "id,class,set,patient\n1,a,Train,p\n2,b,train,q\n3,a,valid,p\n";
  EXPECT_EQ(reading(table, "split = 'train'"), "001=a;002=b;");
  EXPECT_EQ(reading(table, "split = 'val'"), "003=a;");
  EXPECT_THAT(to_json(open("split = 'val'").findings()), mentions("group_in_both_splits", "labels.csv:2"));
  EXPECT_EQ(reading("id,class,is_valid\n1,a,False\n2,b,True\n3,a,False\n", "split = 'val'"), "002=b;");
  fs::remove(folder / "labels.csv");
  folder.write("train.csv", "id,class,patient\n1,a,p\n2,b,q\n");
  folder.write("val.csv", "id,class,patient\n3,a,q\n");
  EXPECT_THAT(to_json(open("split = 'val'").findings()), mentions("group_in_both_splits", "train.csv:3"));
}

TEST_F(CsvReader, AHoldoutKeepsGroupsTogether) {
  std::string table = "image,label,who\n";
  for (int i = 0; i < 120; ++i) {
    folder.write(formatted("{}.jpg", i), "x");
    table += formatted("{}.jpg,{},p{}\n", i, i % 2, i / 4);
  }
  folder.write("labels.csv", table);
  const testing::Harness held = open("split = 'val'\nholdout = 0.3\ngroup_column = 'who'");
  std::map<int, int> groups;
  for (std::int64_t i = 0; i < held.count(); ++i) ++groups[std::stoi(held.read(i).key()) / 4];
  EXPECT_THAT(groups,
              ::testing::AllOf(::testing::SizeIs(::testing::Gt(2)), ::testing::Each(::testing::Pair(::testing::_, 4))));
  EXPECT_EQ(held.count() + open("split = 'train'\nholdout = 0.3\ngroup_column = 'who'").count(), 120);
}

TEST_F(CsvReader, TheFingerprintFollowsTheLabelsAndNotTheirOrder) {
  add_images();
  const auto fingerprint = [&](const char* table) {
    folder.write("labels.csv", table);
    return open().stream()["fingerprint"].text();
  };
  EXPECT_EQ(fingerprint("id,class\n1,a\n2,b\n3,a\n"), fingerprint("id;class\n2;b\n3;a\n1;a\n"));
  EXPECT_NE(fingerprint("id,class\n1,a\n2,b\n3,a\n"), fingerprint("id,class\n1,a\n2,b\n3,b\n"));
}

}  // namespace
}  // namespace flowrun::test
