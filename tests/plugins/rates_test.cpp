// The names are those of timm, torchvision, Hugging Face and the built-in models, with fewer blocks.
#include "plugins/train/rates.hpp"

#include "plugins/train/depths.hpp"
#include "tests/support/files.hpp"

namespace flowrun::train {
namespace {

// Each holds the names of one layer, from the stem to the head.
void expect_layers(const std::vector<std::vector<std::string>>& layers) {
  std::vector<std::string> names;
  std::vector<int> expected;
  for (int depth = int(layers.size()); const std::vector<std::string>& layer : layers) {
    names.insert(names.end(), layer.begin(), layer.end());
    expected.resize(names.size(), --depth);
  }
  const Depths depths = depths_of(names);
  EXPECT_EQ(depths.of_names, expected) << names[0];
  EXPECT_EQ(depths.layers, std::ssize(layers)) << names[0];
}

TEST(Depths, ATransformerHasItsEmbeddingsThenItsBlocksThenItsNormAndHead) {
  expect_layers({{"cls_token", "pos_embed", "patch_embed.proj.weight"},
                 {"blocks.0.norm1.weight", "blocks.0.mlp.fc1.weight"},
                 {"blocks.1.attn.qkv.bias"},
                 {"norm.weight", "head.weight"}});
  expect_layers({{"dinov2.embeddings.cls_token"},
                 {"dinov2.encoder.layer.0.norm1.weight", "dinov2.encoder.layer.0.output.dense.weight"},
                 {"dinov2.encoder.layer.1.norm1.weight"},
                 {"dinov2.layernorm.weight", "classifier.weight"}});
  expect_layers({{"class_token", "encoder.pos_embedding"},
                 {"encoder.layers.encoder_layer_0.mlp.0.weight", "encoder.layers.encoder_layer_0.mlp.3.weight"},
                 {"encoder.layers.encoder_layer_1.ln_1.weight"},
                 {"encoder.ln.weight", "heads.head.weight"}});
}

TEST(Depths, TheBlocksOfAStageCountAndItsDownsamplingDoesNot) {
  expect_layers({{"conv1.weight", "bn1.weight"},
                 {"layer1.0.conv1.weight"},
                 {"layer1.1.conv1.weight"},
                 {"layer2.0.conv1.weight", "layer2.0.downsample.0.weight"},
                 {"layer2.1.conv1.weight"},
                 {"fc.weight"}});
  expect_layers({{"stem.0.weight", "stem.1.weight"},
                 {"stages.0.blocks.0.gamma", "stages.0.blocks.0.conv_dw.weight"},
                 {"stages.1.downsample.0.weight", "stages.1.blocks.0.gamma", "stages.1.blocks.0.conv_dw.weight"},
                 {"stages.1.blocks.1.conv_dw.weight"},
                 {"head.norm.weight", "head.fc.weight"}});
}

TEST(Depths, NumberedLayersOfAHeadKeepTheFullRate) {
  expect_layers({{"backbone.body.conv1.weight"},
                 {"backbone.body.layer1.0.conv1.weight"},
                 {"backbone.body.layer2.0.conv1.weight"},
                 {"backbone.fpn.inner_blocks.0.0.weight", "backbone.fpn.inner_blocks.1.0.weight",
                  "backbone.extra.0.0.weight", "backbone.map_norms.0.weight", "decoder.layers.0.fc1.weight",
                  "decoder.layers.1.fc1.weight", "heads.0.weight"}});
  expect_layers({{"features.0.weight"}, {"features.3.weight"}, {"classifier.0.weight", "classifier.3.weight"}});
  expect_layers({{"0.weight", "0.bias"}, {"2.weight"}});
}

TEST(Depths, ATranslatorsOutputIsItsHeadWhereverItStands) {
  EXPECT_EQ(depths_of({"target_embedding.weight", "output.bias", "encoder.layers.0.linear1.weight",
                       "encoder.layers.1.linear1.weight", "encoder.norm.weight", "decoder.layers.0.linear1.weight",
                       "decoder.layers.1.linear1.weight", "decoder.norm.weight"})
                .of_names,
            (std::vector{5, 0, 4, 3, 2, 2, 1, 0}));
  EXPECT_EQ(depths_of({"target_embedding.weight", "output.bias", "encoder.weight_ih_l0", "encoder.bias_ih_l0_reverse",
                       "encoder.weight_ih_l1", "decoder.weight_ih_l0", "attention.key.weight"})
                .of_names,
            (std::vector{4, 0, 3, 3, 2, 1, 0}));
}

TEST(LayerDecay, ScalesTheRateThatAPatternGives) {
  const std::vector<std::string> names{"pos_embed", "blocks.0.fc.weight", "blocks.1.fc.weight", "head.weight"};
  Settings settings;
  settings.optimizer = {.learning_rate = 8, .learning_rates = {{"blocks.1", 6}}, .layer_decay = 0.5};
  std::vector<double> rates;
  for (const auto& named : rates_of(settings.optimizer, names)) rates.push_back(named.second.learning_rate);
  EXPECT_EQ(rates, (std::vector<double>{1, 2, 3, 8}));
  settings.freeze = {"pos_embed"};
  EXPECT_THAT(layer_decay_note(settings, names).value(),
              test::mentions("4 layers", "blocks.0 to blocks.1", "is 2, for blocks.0.fc.weight"));
}

TEST(LayerDecay, IsRefusedWhereTheNamesShowNoLayers) {
  const std::vector<std::string> names{"conv1.weight", "conv2.weight", "fc.weight"};
  Settings settings;
  require_matching_patterns(settings, names);
  EXPECT_FALSE(layer_decay_note(settings, names));
  settings.optimizer.layer_decay = 0.9;
  EXPECT_THAT(test::message_of([&] { require_matching_patterns(settings, names); }),
              test::mentions("finds none among conv1.weight", "learning_rates"));
}

}  // namespace
}  // namespace flowrun::train
