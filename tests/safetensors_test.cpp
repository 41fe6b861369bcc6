#include <blockjit/safetensors.hpp>

#include "codegen/temporary_folder.hpp"
#include "runtime/ops/gemm/reference.hpp"
#include "tests/support/helpers.hpp"
#include "tests/support/safetensors_bytes.hpp"

namespace blockjit::test {
namespace {

constexpr auto kEntry = safetensors_entry;

class Safetensors : public testing::Test {
 protected:
  SafetensorsFile open(const std::string& bytes) {
    write_file(path, bytes);
    return SafetensorsFile(path);
  }

  void expect_rejected(const char* cause, const std::string& bytes) {
    EXPECT_TRUE(fails_with(ErrorCode::bad_file, cause, [&] { return open(bytes); }));
    EXPECT_TRUE(fails_with(ErrorCode::bad_file, path.string(), [&] { return open(bytes); }));
  }

  static std::string file_of(const std::string& entries, std::size_t data_bytes) {
    return safetensors_bytes("{" + entries + "}", std::string(data_bytes, '\0'));
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "model.safetensors";
};

TEST_F(Safetensors, ViewsReadTheBytesInPlaceAtAnyAlignment) {
  const SafetensorsFile file = open(safetensors_bytes(
      R"( {"__metadata__":{"format":"pt"},)" + kEntry("w", "F8_E4M3", "1,3", 0, 3) + "," +
          kEntry("s", "BF16", "", 3, 5) + "," + kEntry("none", "F32", "0,7", 5, 5) + "," +
          kEntry("fp4", "F4", "2,2", 5, 7) + "," + kEntry("mask", "BOOL", "1,1,1,1", 7, 8) + "}  ",
      "\x38\x7E\xC0\x20\x40..."));
  EXPECT_EQ(file.metadata().at("format"), "pt");
  EXPECT_EQ(file.tensors().size(), 5U);
  EXPECT_EQ(reference::read(file.view("w"), {0}, {0, 1, 2}), (std::vector<double>{1, 448, -2}));
  EXPECT_EQ(reference::read(file.view("s"), {0}, {0}), std::vector{2.5});
  EXPECT_EQ(file.view("none").shape(), (Dims{0, 7}));
  EXPECT_EQ(file.view("fp4").dtype(), e2m1);
  EXPECT_FALSE(file.view("w").writable());
  EXPECT_EQ(file.tensors().at("mask").bytes.size(), 1U);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "is BOOL of rank 4",
                         [&] { return file.view("mask"); }));
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_argument, "has no tensor 'x'", [&] { return file.view("x"); }));
}

TEST_F(Safetensors, BytesMayBeViewedAsANarrowType) {
  const SafetensorsFile file = open(safetensors_bytes(
      "{" + kEntry("w", "U8", "1,2", 0, 2) + "," + kEntry("s", "F8_E4M3", "1", 2, 3) + "}",
      "\x7F\x81\x38"));
  EXPECT_EQ(file.view("w", e2m1).shape(), (Dims{1, 4}));
  EXPECT_EQ(reference::read(file.view("w", e2m1), {0}, {0, 1, 2, 3}),
            (std::vector<double>{-6, 6, 0.5, 0}));
  EXPECT_EQ(reference::read(file.view("w", e8m0), {0}, {0, 1}), (std::vector<double>{1, 4}));
  EXPECT_EQ(file.view("s", e4m3).dtype(), e4m3);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "U8", [&] { return file.view("w", f16); }));
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_argument, "F8_E4M3", [&] { return file.view("s", e8m0); }));
}

TEST_F(Safetensors, OtherFilesAreRejectedWithTheCause) {
  EXPECT_TRUE(
      fails_with(ErrorCode::bad_file, "No such file", [&] { return SafetensorsFile(path); }));
  EXPECT_TRUE(fails_with(ErrorCode::bad_file, "not a regular file",
                         [&] { return SafetensorsFile(folder.path()); }));
  expect_rejected("it is empty", "");
  expect_rejected("only 3 bytes", "abc");
  expect_rejected("Git LFS pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:00\n");
  expect_rejected("not a safetensors file", "<!DOCTYPE html>");
}

TEST_F(Safetensors, EveryTruncationIsRejected) {
  const std::string whole = file_of(kEntry("a", "F32", "2", 0, 8), 8);
  for (std::size_t size = 8; size < whole.size(); ++size)
    expect_rejected("truncated", whole.substr(0, size));
}

TEST_F(Safetensors, BadHeadersAreRejectedWithTheCause) {
  const std::string a = kEntry("a", "U8", "4", 0, 4);
  expect_rejected("not valid JSON", safetensors_bytes("{", ""));
  expect_rejected("not a JSON object", safetensors_bytes("[]", ""));
  expect_rejected("nested more than", safetensors_bytes(std::string(1'000'000, '['), ""));
  expect_rejected("repeats 'a'", file_of(a + "," + a, 4));
  expect_rejected("'a' has no dtype", file_of(R"("a":3)", 0));
  expect_rejected("unknown dtype 'F9'", file_of(kEntry("a", "F9", "1", 0, 1), 1));
  expect_rejected("list of sizes as its shape", file_of(kEntry("a", "U8", "-1", 0, 1), 1));
  expect_rejected("overflows", file_of(kEntry("a", "U8", "4294967296,4294967296", 0, 0), 0));
  expect_rejected("whole number of bytes", file_of(kEntry("a", "F4", "3", 0, 2), 2));
  expect_rejected("do not span the 8 bytes", file_of(kEntry("a", "F32", "2", 0, 4), 4));
  expect_rejected("'b' overlaps", file_of(a + "," + kEntry("b", "U8", "4", 2, 6), 6));
  expect_rejected("gap before 'b'", file_of(a + "," + kEntry("b", "U8", "1", 5, 6), 6));
  expect_rejected("2 bytes follow", file_of(a, 6));
  expect_rejected("strings to strings", file_of(R"("__metadata__":{"a":1})", 0));
}

}  // namespace
}  // namespace blockjit::test
