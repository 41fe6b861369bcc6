// The folders that people have, and those that are broken.

#include "tests/checkpoint/fixture.hpp"
#include "tests/support/safetensors_bytes.hpp"

namespace blockjit::test {
namespace {

using testing::ElementsAre;
using testing::Key;

constexpr ErrorCode kBadFile = ErrorCode::bad_file;
constexpr ErrorCode kUnsupported = ErrorCode::unsupported;

class Sources : public Conversion {
 protected:
  const Weight weight{fp8_block(128, 128), 130, 200};
  const RawTensors expected{{"x.weight", raw(weight.plain())}};
};

TEST_F(Sources, AWeightAndItsScaleMayBeInDifferentShards) {
  const RawTensor norm = raw_scalar(3, {1});
  write_shards(
      {{{"x.weight", weight.codes}}, {{"x.weight_scale_inv", weight.scales}, {"norm", norm}}});
  run_convert();
  EXPECT_EQ(read_shard(dst / "model-1.safetensors"), expected);
  EXPECT_EQ(read_shard(dst / "model-2.safetensors"), (RawTensors{{"norm", norm}}));
  EXPECT_EQ(SafetensorsFile(dst / "model-2.safetensors").metadata(),
            (SafetensorsFile::Metadata{{"format", "pt"}}));
  EXPECT_EQ(json::parse(read_file(dst / kIndex)), json::parse(R"({"metadata": {"total_size": 52004},
      "weight_map": {"x.weight": "model-1.safetensors", "norm": "model-2.safetensors"}})"));
}

TEST_F(Sources, OneFileNeedsNoIndexAndMayBeNamedItself) {
  write_model(weight.tensors("x"));
  write_file(src / "notes.txt", "mine");
  EXPECT_EQ(converted(), expected);
  EXPECT_THAT(contents_of(dst), ElementsAre(Key(kModel), Key("notes.txt")));
  convert(shared_runtime(), src / kModel, src / "beside");
  EXPECT_THAT(contents_of(src / "beside"), ElementsAre(Key(kModel)));
  EXPECT_EQ(read_shard(src / "beside" / kModel), expected);
}

TEST_F(Sources, SeveralShardsWithNoIndexGetOneUnlessOneIsLost) {
  write_shard(src / "model-00001-of-00002.safetensors", weight.tensors("x"));
  write_shard(src / "adapter_model.safetensors", {{"lora", raw_scalar(1)}});
  EXPECT_TRUE(rejected(kBadFile, "only 1 of the 2 shards"));
  write_shard(src / "model-00002-of-00002.safetensors", weight.tensors("x"));
  EXPECT_TRUE(rejected(kBadFile, "00001-of-00002.safetensors is also in"));
  write_shard(src / "model-00002-of-00002.safetensors", weight.tensors("y"));
  write_file(src / "._model-00001-of-00002.safetensors", "from macOS");
  EXPECT_EQ(converted().size(), 3);
  EXPECT_EQ(json::parse(read_file(dst / kIndex))["weight_map"].size(), 2);
}

TEST_F(Sources, OfTwoSavesInAFolderTheOneThatTransformersLoadsIsTaken) {
  write_shards({weight.tensors("y"), weight.tensors("z")});
  write_model(weight.tensors("x"));
  EXPECT_THAT(Checkpoint(src).files(), ElementsAre(src / kModel));
  EXPECT_THAT(run_convert().left_out,
              ElementsAre("model-1.safetensors", "model-2.safetensors", kIndex));
  EXPECT_THAT(contents_of(dst), ElementsAre(Key(kModel)));
  fs::remove(src / "model-1.safetensors");
  EXPECT_EQ(converted(), expected);

  write_file(src / "config.json", R"({"transformers_weights": "model-2.safetensors"})");
  EXPECT_THAT(converted(), ElementsAre(Key("z.weight")));
  write_file(src / "config.json", R"({"transformers_weights": "../model.safetensors"})");
  EXPECT_TRUE(rejected(kBadFile, "which is no safetensors file in its folder"));
}

TEST_F(Sources, ShardsOfTwoSavesWithNoIndexAreRefused) {
  write_shard(src / "model-00001-of-00001.safetensors", weight.tensors("x"));
  write_shard(src / "model-00001-of-00002.safetensors", weight.tensors("x"));
  write_shard(src / "model-00002-of-00002.safetensors", weight.tensors("y"));
  EXPECT_TRUE(rejected(kBadFile, "shards of two saves"));
}

TEST_F(Sources, MetadataIsKeptButForThatOfTheQuantization) {
  const SafetensorsFile::Metadata kept{
      {"config", R"({"layers": 1})"}, {"format", "flax"}, {"license", "a \"quote\"\n"}};
  SafetensorsFile::Metadata all{{"quantization_config", R"({"quant_method": "fp8"})"},
                                {"quantized_by", "someone"},
                                {"modelspec.hash_sha256", "0x12"}};
  all.insert(kept.begin(), kept.end());
  write_shards({weight.tensors("x")});
  write_shard(src / "model-1.safetensors", weight.tensors("x"), all);
  json index = json::parse(read_file(src / kIndex));
  index["metadata"] = {{"total_size", 1}, {"tp_size", 4}, {"save_format", "fp8"}};
  write_file(src / kIndex, index.dump());
  run_convert();
  EXPECT_EQ(SafetensorsFile(dst / "model-1.safetensors").metadata(), kept);
  EXPECT_EQ(json::parse(read_file(dst / kIndex))["metadata"],
            (json{{"total_size", 52000}, {"tp_size", 4}}));
}

TEST_F(Sources, LinksIntoAHubCacheBecomeFiles) {
  write_shards({weight.tensors("x")});
  write_file(src / "tokenizer.json", "{}");
  fs::rename(src, folder.path() / "blobs");
  fs::create_directory(src);
  for (const char* name : {"model-1.safetensors", kIndex, "tokenizer.json"})
    fs::create_symlink(fs::path("../blobs") / name, src / name);
  EXPECT_EQ(converted(), expected);
  EXPECT_FALSE(fs::is_symlink(dst / "tokenizer.json"));
  EXPECT_EQ(read_file(dst / "tokenizer.json"), "{}");
}

TEST_F(Sources, AnIndexMayNotLeadOutOfItsFolder) {
  write_shard(folder.path() / "outside.safetensors", weight.tensors("x"));
  for (const fs::path& path :
       {folder.path() / "outside.safetensors", fs::path("../outside.safetensors")}) {
    write_file(src / kIndex, json{{"weight_map", {{"x.weight", path.string()}}}}.dump());
    EXPECT_TRUE(rejected(kBadFile, "which is not a path inside its folder"));
  }
}

TEST_F(Sources, OtherFilesAreCopiedButNotOtherWeights) {
  write_model(weight.tensors("x"));
  for (const char* name :
       {"code/model.py", ".git/HEAD", "original/consolidated.pth", ".gitattributes"}) {
    fs::create_directories((src / name).parent_path());
    write_file(src / name, name);
  }
  write_file(src / "empty", "");
  EXPECT_THAT(run_convert().left_out, ElementsAre(".git", "original/consolidated.pth"));
  EXPECT_THAT(contents_of(dst),
              ElementsAre(Key(".gitattributes"), Key("code/model.py"), Key("empty"), Key(kModel)));
  EXPECT_EQ(read_file(dst / "code/model.py"), "code/model.py");
}

TEST_F(Sources, PlainWeightsOutsideTheIndexAreCopiedUnlessTheyRepeatTheModel) {
  write_shards({weight.tensors("x")});
  fs::create_directory(src / "2_Dense");
  for (const char* name : {"2_Dense/model.safetensors", "old.safetensors"})
    write_shard(src / name, expected);
  write_shard(src / "mtp.safetensors", weight.tensors("y"));
  EXPECT_THAT(run_convert().left_out, ElementsAre("mtp.safetensors", "old.safetensors"));
  EXPECT_EQ(read_shard(dst / "2_Dense/model.safetensors"), expected);
}

TEST_F(Sources, HeadsAndPoolersComeAlongButNotOlderSaves) {
  write_model(weight.tensors("x"));
  // A name in a pickle is the opcode X, its length and its text.
  const auto pickle_of = [](const std::string& name) {
    return "PK..X" + std::string{static_cast<char>(name.size()), 0, 0, 0} + name + "q";
  };
  const std::map<std::string, std::string> parts{
      {"2_Dense/pytorch_model.bin", pickle_of("linear.weight")},
      {"model_head.pt", pickle_of("out.weight")},
      {"speaker.onnx", "graph"},
      {"vocoder/model.safetensors.index.json", "{}"}};
  const std::map<std::string, std::string> others{{"best/config.json", "{}"},
                                                  {"best/weights.pt", pickle_of("x.weight")},
                                                  {"checkpoint-500/adapter_config.json", "{}"},
                                                  {"ema.pth", pickle_of("x.weight")},
                                                  {"onnx/decoder.onnx", "graph"},
                                                  {"optimizer.pt", "state"},
                                                  {"pytorch_model-00001-of-00002.bin", "bytes"}};
  for (const auto& files : {parts, others}) {
    for (const auto& [name, bytes] : files) {
      fs::create_directories((src / name).parent_path());
      write_file(src / name, bytes);
    }
  }
  for (const char* folder_name : {"last", "draft"}) fs::create_directory(src / folder_name);
  write_shard(src / "last" / kModel, expected);
  write_shard(src / "draft" / kModel, Weight(fp8_tensor, 4, 4).tensors("x"));
  write_file(src / "draft/config.json", "{}");
  EXPECT_THAT(run_convert().left_out,
              ElementsAre("best", "checkpoint-500", "ema.pth", "last", "onnx/decoder.onnx",
                          "optimizer.pt", "pytorch_model-00001-of-00002.bin"));
  EXPECT_THAT(contents_of(dst), testing::IsSupersetOf(parts));
  EXPECT_EQ(read_file(dst / "draft" / kModel), read_file(src / "draft" / kModel));
  EXPECT_EQ(contents_of(dst).size(), parts.size() + 3);
}

TEST_F(Sources, AScaleUnderAnUnknownNameIsNeverTakenForOne) {
  for (const auto& [codes, scale] :
       {std::pair{"x.weight", "x.w_scale"}, {"x", "x_scale"}, {"x._weight_qdata", "x._scale"}}) {
    write_model({{codes, weight.codes}, {scale, raw_scalar(0.01F)}});
    EXPECT_TRUE(rejected(kUnsupported, scale, {.source = {.allow_unscaled = true}}));
  }
}

TEST_F(Sources, OneShardIsNotUnscaledIfItsScaleMayBeInAnother) {
  const auto error_of = [&](const char* shard, bool allow_unscaled) -> std::string {
    try {
      convert(shared_runtime(), src / shard, dst, {.source = {.allow_unscaled = allow_unscaled}});
    } catch (const Error& error) {
      return error.what();
    }
    return "none";
  };
  write_shards({{{"x.weight", weight.codes}}, {{"x.weight_scale_inv", weight.scales}}});
  write_shard(src / "y-00001-of-00002.safetensors", {{"y.weight", weight.codes}});
  for (const bool allow : {false, true}) {
    EXPECT_THAT(error_of("model-1.safetensors", allow),
                testing::EndsWith("needs 'x.weight_scale_inv', which the index beside it puts in "
                                  "'model-2.safetensors'. Name their folder"));
    EXPECT_THAT(error_of("y-00001-of-00002.safetensors", allow),
                testing::EndsWith("is one shard of several. Name their folder"));
  }
  write_shards({{{"x.weight", weight.codes}}, {{"norm", raw_scalar(1)}}});
  EXPECT_EQ(error_of("model-1.safetensors", true), "none");
}

TEST_F(Sources, NorIsASingleFileThatAnIndexListsWithOthers) {
  write_model({{"x.weight", weight.codes}});
  write_shard(src / "extra.safetensors", {{"x.weight_scale_inv", weight.scales}});
  write_file(src / kIndex, R"({"weight_map": {"x.weight": "model.safetensors",
                                              "x.weight_scale_inv": "extra.safetensors"}})");
  EXPECT_TRUE(rejected(kBadFile, "puts in 'extra.safetensors'. To read every shard, name the index",
                       {.source = {.allow_unscaled = true}}));
  write_file(src / "config.json", json{{"transformers_weights", kIndex}}.dump());
  EXPECT_EQ(converted(), expected);
}

TEST_F(Sources, AWeightThatOverflowsF16IsAnError) {
  // The codes are 448, 1 and 448.
  const auto scaled_by = [](float scale) {
    return RawTensors{{"x.weight", {"F8_E4M3", {1, 3}, "~8~"}},
                      {"x.weight_scale", raw_scalar(scale)}};
  };
  const auto is_refused = [&](const char* tensor) {
    return rejected(ErrorCode::invalid_argument,
                    tensor + (src / kModel).string() + " has a weight that is too large for f16",
                    {.to = f16});
  };
  write_model(scaled_by(147));
  EXPECT_TRUE(is_refused("'x.weight' in "));
  RawTensors fitting = scaled_by(146);
  fitting["norm.weight"] = raw_scalar(1e5, {1});
  write_model(fitting);
  EXPECT_EQ(converted({.to = f16}).size(), 2);
  // The new config has loaders cast the other weights too.
  write_file(src / "config.json", "{}");
  EXPECT_TRUE(is_refused("'norm.weight' in "));
}

TEST_F(Sources, WithNoConfigTheBlockIsGivenOr128) {
  const Weight tiny(fp8_block(2, 2), 4, 4);
  write_shards({tiny.tensors("x")});
  EXPECT_TRUE(
      rejected(kBadFile, "has shape [2, 2], but a weight [4, 4] in e4m3:128x128 needs [1, 1]"));
  fs::create_directory(dst);
  run_convert({.source = {.block_size = 2}});
  EXPECT_EQ(read_shard(dst / "model-1.safetensors").at("x.weight"), raw(tiny.plain()));

  EXPECT_TRUE(
      rejected(ErrorCode::invalid_argument, "block size is 0", {.source = {.block_size = 0}}));
  write_scheme(R"({"weight_block_size": [2, 2]})");
  EXPECT_TRUE(
      rejected(ErrorCode::invalid_argument, "the config says 2x2", {.source = {.block_size = 3}}));
}

TEST_F(Sources, AnFp8TensorWithNoScaleIsAnErrorOrTakesOne) {
  write_model({{"x.weight", {"F8_E4M3", {1, 1}, "8"}},
               {"vector", {"F8_E4M3", {1}, "@"}},
               {"z", {"F8_E4M3", {0, 3}, ""}}});
  EXPECT_TRUE(
      rejected(kBadFile, "'vector' in " + (src / kModel).string() + " is FP8, but has no scale"));
  EXPECT_EQ(converted({.to = f32, .source = {.allow_unscaled = true}}),
            (RawTensors{{"x.weight", raw_scalar(1, {1, 1})},
                        {"vector", raw_scalar(2, {1})},
                        {"z", {"F32", {0, 3}, ""}}}));
}

TEST_F(Sources, OtherTensorsAreCopiedAsTheyAreAndAligned) {
  RawTensors others{{"mask", {"BOOL", {1, 1, 3}, {1, 0, 1}}},
                    {"a.ids", {"U8", {1, 2}, "ab"}},
                    {"b", {"I8", {}, "c"}},
                    {"steps", {"I64", {1}, "12345678"}},
                    {"none", {"F32", {0}, ""}},
                    {"norm.weight", raw_scalar(2, {1})},
                    {"norm.scale", raw_scalar(3, {1})}};
  RawTensors all = weight.tensors("x");
  all.insert(others.begin(), others.end());
  write_model(all);
  others.insert(*expected.begin());
  EXPECT_EQ(converted(), others);
  EXPECT_EQ(SafetensorsFile(dst / kModel).tensors().at("steps").offset % 8, 0);
}

TEST_F(Sources, AConfigKeepsWhatPythonWroteInIt) {
  write_model(weight.tensors("x"));
  write_file(
      src / "config.json",
      "\xEF\xBB\xBF{\r\n\"z\": [0.5, Infinity, -Infinity,NaN],\r\n\"a\": \"repeated below\",\r\n"
      "\"long\": 1000000000000000019884624838656, \"torch_dtype\": \"float16\",\r\n"
      "\"a\": \"NaN \\\" NaN\", \"quantization_config\": {\"quant_method\": \"fp8\"}}\r\n");
  run_convert();
  EXPECT_EQ(read_file(dst / "config.json"), R"({
  "z": [
    0.5,
    Infinity,
    -Infinity,
    NaN
  ],
  "a": "NaN \" NaN",
  "long": 1000000000000000019884624838656,
  "torch_dtype": "bfloat16"
}
)");
}

TEST_F(Sources, ABadConfigIsNamed) {
  write_model(weight.tensors("x"));
  for (const auto& [text, cause] :
       {std::pair<std::string, const char*>{"{\n\"a\": }",
                                            "config.json as JSON: parse error at line 2"},
        {"[]", "it is not an object"},
        {std::string(100000, '['), "nested more than 64 deep"},
        {"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"},
        {R"({"quantization_config": {"weight_block_size": [128, -1]}})", "must be two sizes"}}) {
    write_file(src / "config.json", text);
    EXPECT_TRUE(rejected(kBadFile, cause));
  }
}

TEST_F(Sources, AnUnsupportedSchemeIsNamed) {
  for (const auto& [name, scheme] : {std::pair{"y.qweight", "AWQ or GPTQ"},
                                     {"x.pre_quant_scale", "pre_quant_scale"},
                                     {"x.weight_zero_point", "asymmetric"}}) {
    RawTensors tensors = weight.tensors("x");
    tensors[name] = raw_scalar(1);
    write_model(tensors);
    EXPECT_TRUE(rejected(kUnsupported, scheme));
  }
  write_model({{"x.weight", reshaped(weight.codes, {130, 200}, "F8_E5M2")}});
  EXPECT_TRUE(rejected(kUnsupported, "is F8_E5M2"));
  write_model(
      {{"x.weight", reshaped(weight.codes, {130, 200}, "I8")}, {"x.weight_scale", raw_scalar(1)}});
  EXPECT_TRUE(rejected(kUnsupported, "is I8 with F32 scales"));

  write_model(weight.tensors("x"));
  for (const auto& [scheme, name] :
       {std::pair{R"({"quant_method": "awq"})", "'awq'"},
        {R"({"quant_method": "gptq"})", "'gptq'"},
        {R"({"quant_algo": "NVFP4_AWQ"})", "'NVFP4_AWQ'"},
        {R"({"config_groups": {"a": {"weights": {"type": "int"}}}})", "'int'"},
        {R"({"transform_config": {"config_groups": {"u": {}}}})", "rotated"}}) {
    write_scheme(scheme);
    EXPECT_TRUE(rejected(kUnsupported, name));
  }
}

TEST_F(Sources, ALayerThatLacksAPartIsNamed) {
  const Weight fp4(nvfp4, 4, 32);
  write_model({{"x.weight", fp4.codes}, {"x.weight_scale", fp4.scales}});
  EXPECT_TRUE(rejected(kBadFile, "has no global scale, such as 'x.weight_scale_2'",
                       {.source = {.allow_unscaled = true}}));
  write_model({{"x.weight_packed", fp4.codes},
               {"x.weight_scale", fp4.scales},
               {"x.weight_global_scale", raw_scalar(0)}});
  EXPECT_TRUE(rejected(kBadFile, "is 0, which would leave no weight finite"));
  write_model({{"x.weight", fp4.codes}});
  EXPECT_TRUE(rejected(kBadFile, "is U8, but has no scale"));
  write_model({{"x.weight_scale_inv", weight.scales}});
  EXPECT_TRUE(rejected(kBadFile, "whose other tensors are missing"));
  write_model({{"x.weight", raw_scalar(1, {1, 1})}});
  EXPECT_TRUE(rejected(ErrorCode::invalid_argument, "has no layer to dequantize"));
}

TEST_F(Sources, ABrokenShardIsNamedWithTheCause) {
  EXPECT_TRUE(rejected(kBadFile, "has no .safetensors file"));
  write_shards({weight.tensors("x"), weight.tensors("y")});
  const fs::path second = src / "model-2.safetensors";
  const std::string whole = read_file(second);
  const auto with_entries = [](const std::string& entries) {
    return safetensors_bytes("{" + entries + "}", "abcdef");
  };
  for (const auto& [bytes, cause] :
       {std::pair{whole.substr(0, whole.size() - 1), "it is truncated"},
        {"version https://git-lfs.github.com/spec/v1\n", "it is a Git LFS pointer"},
        {std::string(16, '\x7F'), "it is not a safetensors file: its header would take"},
        {safetensors_bytes(std::string(99, '['), ""), "its header is nested"},
        {with_entries(safetensors_entry("a", "U8", "4294967296,4294967296", 0, 6)),
         "the shape of 'a' overflows"},
        {with_entries(safetensors_entry("a", "U8", "4", 0, 4) + "," +
                      safetensors_entry("b", "U8", "4", 2, 6)),
         "'b' overlaps"}}) {
    write_file(second, bytes);
    EXPECT_TRUE(rejected(kBadFile, second.string() + ": " + cause));
  }
  write_shard(second, weight.tensors("z"));
  EXPECT_TRUE(rejected(kBadFile, "puts 'y.weight' in 'model-2.safetensors', but no shard has it"));
  fs::remove(second);
  EXPECT_TRUE(rejected(kBadFile, second.string() + ": No such file"));
}

}  // namespace
}  // namespace blockjit::test
