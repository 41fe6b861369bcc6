// Opening a template, and compiling it: its files, its declarations and its constants.

#include <sys/stat.h>

#include <cmath>
#include <limits>

#include "tests/support/own_templates.hpp"
#include "tests/support/variable.hpp"

namespace blockjit::test {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;
using TemplateSource = OwnTemplates;

TEST_F(TemplateSource, AnEditToAnIncludedFileIsSeenAtTheNextOpening) {
  write("deep/value.hpp", "constexpr int kValue = 5;");
  write("deep/middle.hpp", "#include \"value.hpp\"");
  const fs::path file = write("k.cpp", "#include \"deep/middle.hpp\"\n" + source_giving("kValue"));
  const Template before(file);
  write("deep/value.hpp", "constexpr int kValue = 6;");

  Runtime runtime(options());
  EXPECT_EQ(result_of(runtime, {.source = before}), 5);
  EXPECT_EQ(result_of(runtime, {.source = Template(file)}), 6);
  EXPECT_EQ(runtime.counts().compiled, 2);
}

TEST_F(TemplateSource, MovedFilesHitTheCacheWithNoCompiler) {
  write("old/shared/value.hpp", "constexpr int kValue = 5;");
  write("old/lib/other.hpp", "constexpr int kOther = 7;");
  write("old/src/k.cpp", "#include \"../shared/value.hpp\"\n#include <other.hpp>\n" +
                             source_giving("kValue * kOther"));
  const auto open_in = [&](const char* top) {
    return Template(folder.path() / top / "src/k.cpp",
                    {.include_dirs = {folder.path() / top / "lib"}});
  };
  EXPECT_EQ(result_of(open_in("old")), 35);
  fs::rename(folder.path() / "old", folder.path() / "new");

  RuntimeOptions without_clang = options();
  without_clang.clang = "/absent/clang";
  Runtime runtime(without_clang);
  EXPECT_EQ(result_of(runtime, {.source = open_in("new")}), 35);
  EXPECT_TRUE(fails_with(unsupported, "BLOCKJIT_CLANG is '/absent/clang'", [&] {
    return runtime.compile(TemplateSpec{.source = open(source_giving("1"))});
  }));
}

TEST_F(TemplateSource, OptionsAreInTheKey) {
  const std::string text = source_giving("VALUE");
  EXPECT_EQ(result_of(open(text, {.compiler_options = {"-DVALUE=3"}})), 3);
  EXPECT_EQ(result_of(open(text, {.compiler_options = {"-DVALUE=4 + 4", "-O1"}})), 8);
}

TEST_F(TemplateSource, AnOptionThatTheKeyCannotCoverIsRefused) {
  for (const char* option : {"-I/usr/include", "-include", "@more", "-D@more", "-march=native",
                             "-Wp,-include,x", "-fplugin=x.so", "other.cpp", "-DA\n-DB", ""}) {
    EXPECT_TRUE(fails_with(invalid_argument, "is not allowed", [&] {
      return open(kScaleSource, {.compiler_options = {option}});
    })) << option;
  }
}

TEST_F(TemplateSource, TheCompilerReadsNoFileThatTheKeyLeavesOut) {
  const fs::path hidden = write("hidden/value.hpp", "constexpr int kValue = 5;");
  const Variable search("CPATH", hidden.parent_path().c_str());
  const auto compile = [&](const std::string& start) {
    return [this, start] { return result_of(open(start + source_giving("kValue"))); };
  };
  EXPECT_TRUE(
      fails_with(compile_failed, "'value.hpp' file not found", compile("#include <value.hpp>\n")));
  EXPECT_TRUE(fails_with(compile_failed, "k.cpp:2:2: error: A template can read a file only by",
                         compile("#define IT \"" + hidden.string() + "\"\n#include IT\n")));
}

TEST_F(TemplateSource, AFileThatComesIntoBeingChangesHasInclude) {
  const std::string text =
      "#if __has_include(\"extra.hpp\")\n#define VALUE 1\n#else\n#define VALUE 0\n#endif\n" +
      source_giving("VALUE");
  EXPECT_EQ(result_of(open(text)), 0);
  write("extra.hpp", "");
  EXPECT_EQ(result_of(open(text)), 1);
  EXPECT_TRUE(fails_with(compile_failed, "must_spell_out_its_file", [&] {
    return result_of(open("#define IT \"extra.hpp\"\n#if __has_include(IT)\n#endif\n" + text));
  }));
}

TEST_F(TemplateSource, IncludesAreFoundAsAPreprocessorFindsThem) {
  write("once.hpp", "#pragma once\n#include \"guarded.hpp\"\nconstexpr int kOnce = 1;");
  write("guarded.hpp",
        "#ifndef G\n#define G\n#include \"once.hpp\"\nconstexpr int kGuarded = 10;\n#endif");
  write("twice.inc", "+ 100");
  EXPECT_EQ(result_of(open(R"source(
      // #include "in_a_comment.hpp" \
      #include "still_in_it.hpp"
      /*
      #include "in_a_block.hpp" */
      const char* text = R"x(
      #include "in_a_string.hpp" )" )x";
      constexpr int kThousand = 1'000; const char* open = "/*";
      #if 0
      #include "never_reached.hpp"
      don't
      #endif
      /* first */ # /* second */ include \
          "once.hpp"  // last
      #include "./once.hpp"
      constexpr int kSum = kThousand + kOnce + kGuarded
      %:include"twice.inc"
      #inc\
lude "twice.inc"
      ;
)source" + source_giving("kSum + __LINE__ * 10000"))),
            1211 + 24 * 10000);
}

TEST_F(TemplateSource, AFileAsAnEditorSavesItIsTheSameTemplate) {
  const Template clean = open(kScaleSource);
  for (const std::string ending : {"\r\n", "\r"}) {
    std::string text = "\xEF\xBB\xBF";
    for (const char c : kScaleSource) text += c == '\n' ? ending : std::string(1, c);
    EXPECT_EQ(open(text).hash(), clean.hash());
  }
  EXPECT_TRUE(
      fails_with(bad_file, "save it as UTF-8", [&] { return open({"\xFF\xFE#\0p\0", 6}); }));
}

TEST_F(TemplateSource, AFormatAsClangFormatSpacesItIsTheSameFormat) {
  const Template source = open(R"(#pragma blockjit entry f
      #pragma blockjit constant format F = e4m3 : 1x128 : colmajor
      #pragma blockjit input nvfp4 : swizzled x[M, 16])");
  EXPECT_THAT(to_string(TemplateSpec{.source = source}),
              testing::EndsWith(" F=e4m3:1x128:colmajor"));
}

TEST_F(TemplateSource, AFileThatIsNoTemplateIsNamed) {
  ASSERT_EQ(::mkfifo((folder.path() / "pipe").c_str(), 0600), 0);
  EXPECT_TRUE(fails_with(bad_file, "pipe is not a regular file",
                         [&] { return Template(folder.path() / "pipe"); }));
  EXPECT_TRUE(fails_with(bad_file, "absent.cpp: No such file",
                         [&] { return Template(folder.path() / "absent.cpp"); }));
  EXPECT_TRUE(fails_with(bad_file, "Is a directory", [&] { return Template(folder.path()); }));
  EXPECT_TRUE(fails_with(bad_file, "k.cpp names no entry point", [&] { return open(""); }));
  EXPECT_TRUE(fails_with(invalid_spec, "the source is empty",
                         [&] { return Runtime(options()).compile(TemplateSpec{}); }));
}

TEST_F(TemplateSource, AMistakeInADeclarationShowsItsLine) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"constnt int N", "expected entry, constant, sweep"},
      {"constant float N", "expected int, bool, dtype or format, but found 'float'"},
      {"constant int K", "K is declared twice"},
      {"constant int k", "k differs from another constant only in letter case"},
      {"constant int File", "a constant cannot be called File"},
      {"constant int N = 1.5", "N is '1.5', but must be a whole number"},
      {"constant int N = 1;", "N is '1;'"},
      {"input f32 z[N]", "'N' is not declared"},
      {"input float z[K]", "the tensor's type 'float' is no dtype"},
      {"input f32 z[K, K, K, K]", "expected ']'"},
      {"input f32 z[K] aligned 24", "an alignment must be a power of two"},
      {"input f32 z[sqrt(K)]", "unknown function 'sqrt'"},
      {"input f32 z[" + std::string(100000, '('), "an expression may have at most 32 terms"},
      {"input f32 z[shift]", "shift is not an int"},
      {"scalar int stream", "the name stream is reserved"},
      {"size S = 4", "no call can give S"},
      {"tasks 1", "tasks is declared twice"},
      {"threads M", "this line may use only constants"},
      {"sweep int N = 1, 1", "N has the value 1 twice"},
      {"reference Gain = 1", "Gain is not a constant that an earlier line sweeps"},
      {"tolerance 1%", "the tolerance is '1%'"}};
  for (const auto& [line, message] : mistakes) {
    EXPECT_TRUE(fails_with(bad_file, "k.cpp:11: " + message, [&, &line = line] {
      return open(std::string(kScaleSource) + "#pragma blockjit " + line);
    }));
  }
}

TEST_F(TemplateSource, ADeclarationThatMayNotBeMeantIsRefused) {
  const std::string start(kScaleSource);
  write("more.hpp",
        "#pragma once\n#ifndef MORE\n#define MORE\n#pragma blockjit constant int N = 1\n#endif\n");
  EXPECT_THAT(to_string(TemplateSpec{.source = open(start + "#include \"more.hpp\""),
                                     .constants = {{"K", 1}}}),
              testing::EndsWith(" K=1 Gain=2 N=1"));
  EXPECT_TRUE(fails_with(bad_file, "k.cpp:12: a #pragma blockjit cannot be under an #if", [&] {
    return open(start + "#if 0\n#pragma blockjit tolerance 0\n#endif");
  }));
  EXPECT_TRUE(fails_with(bad_file, "more.hpp:4: a #pragma blockjit cannot be under an #if",
                         [&] { return open(start + "#if 0\n#include \"more.hpp\"\n#endif"); }));
  EXPECT_TRUE(fails_with(bad_file, "k.cpp:11: cannot find 'gone.hpp'",
                         [&] { return open(start + "#include \"gone.hpp\""); }));
}

TEST_F(TemplateSource, TooManyVariantsAreRefusedAtOnce) {
  std::string text(kScaleSource);
  for (char name = 'A'; name < 'K'; ++name)
    text += std::string("#pragma blockjit sweep bool ") + name + " = 0, 1\n";
  EXPECT_TRUE(fails_with(bad_file, "k.cpp:19: the sweeps make over 256 variants",
                         [&] { return open(text); }));
}

TEST_F(TemplateSource, EachKindOfConstantReachesTheSource) {
  const Template source = open(R"(
      #pragma blockjit constant int Least
      #pragma blockjit constant bool Flag
      #pragma blockjit constant dtype Type
      #pragma blockjit constant format Format
      static_assert(Least == -9223372036854775807 - 1 && Flag && Type == blockjit::e5m2);
      static_assert(Format::kElement == blockjit::e4m3 && Format::kScale == blockjit::e8m0);
)" + source_giving("Format::kBlockRows * 1000 + Format::kBlockCols"));
  const TemplateSpec typed{.m = 1,
                           .source = source,
                           .constants = {{"Least", std::numeric_limits<std::int64_t>::min()},
                                         {"Flag", true},
                                         {"Type", e5m2},
                                         {"Format", fp8_block(3, 128).with_scale_type(e8m0)}}};
  const TemplateSpec as_text{.source = source,
                             .constants = {{"format", "E4M3:3x128:e8m0"},
                                           {"TYPE", "e5m2"},
                                           {"flag", 1},
                                           {"least", "-9223372036854775808"}}};
  Runtime runtime(options());
  EXPECT_EQ(result_of(runtime, typed), 3128);
  EXPECT_EQ(runtime.compile(as_text).spec(), typed);
  EXPECT_EQ(Spec::parse(to_string(typed)).user_template(), typed);
  EXPECT_EQ(runtime.counts().compiled, 1);
}

TEST_F(TemplateSource, ABadConstantIsNamedAndNeverReachesTheCompiler) {
  const Template source = open(kScaleSource);
  const std::vector<std::pair<std::vector<Constant>, std::string>> mistakes{
      {{}, "the constant K is missing; k.cpp:2 declares it as int"},
      {{{"K", 1}, {"N", 1}}, "k.cpp has no constant 'N'; it has K, Gain"},
      {{{"K", 1}, {"k", 1}}, "K is given twice"},
      {{{"K", bf16}}, "K is 'bf16', but must be a whole number"},
      {{{"K", true}}, "K is 'true', but must be a whole number"},
      {{{"K", "1; int injected"}}, "K is '1; int injected', but must be"},
      {{{"K", "1 -O0"}}, "K is '1 -O0', but must be"},
      {{{"K", 1}, {"Gain=1;//", 1}}, "has no constant 'Gain=1;//'"}};
  for (const auto& [constants, message] : mistakes) {
    const TemplateSpec spec{.source = source, .constants = constants};
    EXPECT_TRUE(fails_with(invalid_spec, message, [&] { return Spec(spec); }));
  }
}

TEST_F(TemplateSource, AnyFileNameStaysText) {
  const Template source(
      write("My \"Kernels\" #1, 100%/a\"\n#error \\ \xC3\xA9.cpp", source_giving("7")));
  EXPECT_EQ(result_of(source), 7);
  const fs::path manifest =
      write("list.txt", to_string(TemplateSpec{.source = source}) + " # comment");
  EXPECT_EQ(read_manifest(manifest).at(0).user_template().source.path(), source.path());
  EXPECT_TRUE(fails_with(invalid_spec, "write a space as %20",
                         [] { return Spec::parse("template file=a b.cpp"); }));
  EXPECT_TRUE(fails_with(invalid_spec, "%25 for itself",
                         [] { return Spec::parse("template file=100%.cpp"); }));
}

TEST_F(TemplateSource, ACompileErrorShowsTheUsersFileAndLine) {
  write("lib/broken.hpp", "\n\nint broken = nonsense;");
  const auto compile = [&](const std::string& text) {
    return [this, text] { return result_of(open(text)); };
  };
  EXPECT_TRUE(fails_with(compile_failed,
                         "\nlib/broken.hpp:3:14: error: use of undeclared identifier 'nonsense'",
                         compile("#include \"lib/broken.hpp\"\n" + source_giving("1"))));
  EXPECT_TRUE(fails_with(compile_failed, "\nk.cpp:4:", compile(source_giving("nonsense"))));
  EXPECT_TRUE(fails_with(compile_failed,
                         "\nk.cpp:2:", compile("\n#pragma blockjit entry f\nvoid f(float* x) {}")));
}

TEST_F(TemplateSource, ItMayCallLibmAndMemcpy) {
  const float result = result_of(
      open(R"(
      #include <cmath>
      #include <cstdint>
      #include <cstring>
      #ifdef __aarch64__
      #include <arm_neon.h>
      #else
      #include <immintrin.h>
      #endif
      float copied(float x) {
        float from[8] = {x, 2 * x}, to[8] = {};
        std::memcpy(to, from, static_cast<std::size_t>(x) * sizeof(std::uint32_t));
        return to[1];
      }
)" + source_giving(
               "std::exp(x) + sinf(x) * cosf(x) + std::pow(x, 0.3) + std::erf(x) + copied(x)")));
  EXPECT_NEAR(
      result,
      std::exp(2.0) + std::sin(2.0) * std::cos(2.0) + std::pow(2.0, 0.3) + std::erf(2.0) + 4, 1e-5);
}

TEST_F(TemplateSource, AnyOtherOutsideSymbolIsNamed) {
  const auto compile = [&](const std::string& start, const char* expression) {
    return
        [this, text = start + "\n" + source_giving(expression)] { return result_of(open(text)); };
  };
  EXPECT_TRUE(fails_with(compile_failed, "the code needs rand, but",
                         compile("extern \"C\" int rand();", "rand()")));
  EXPECT_TRUE(fails_with(compile_failed, "the code needs mine::helper(float), but",
                         compile("namespace mine { float helper(float); }", "mine::helper(x)")));
  EXPECT_TRUE(
      fails_with(compile_failed, "thread_local", compile("thread_local int count;", "++count")));
  EXPECT_TRUE(fails_with(compile_failed, "requires a global constructor",
                         compile("volatile int seed = 1; int value = seed;", "value")));
}

}  // namespace
}  // namespace blockjit::test
