#include "codegen/llvm/object.hpp"

#include <llvm/Object/ELFObjectFile.h>

#include <map>

#include "codegen/llvm/checked.hpp"

namespace blockjit::ir {

ObjectContents contents_of(const std::string& code, std::string_view stage) {
  namespace elf = llvm::ELF;
  const auto object = checked(llvm::object::ObjectFile::createELFObjectFile({code, "kernel"}));
  ObjectContents contents;
  std::map<std::uint64_t, std::vector<Binary::Symbol>> by_section;
  std::uint64_t stage_section = 0;
  for (const llvm::object::ELFSymbolRef symbol : object->symbols()) {
    const std::string name = checked(symbol.getName()).str();
    if ((checked(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) != 0) {
      if (name != "_GLOBAL_OFFSET_TABLE_") contents.undefined.push_back(name);  // The linker's own.
    } else if (symbol.getELFType() == elf::STT_FUNC) {
      const llvm::object::ELFSectionRef section = *checked(symbol.getSection());
      if (name == stage) stage_section = section.getIndex();
      by_section[section.getIndex()].push_back(
          {.name = name,
           .offset = section.getOffset() + checked(symbol.getValue()),
           .size = symbol.getSize()});
    }
  }
  for (const llvm::object::ELFSectionRef section : object->sections()) {
    contents.needs_start_up |= (section.getFlags() & elf::SHF_TLS) != 0 ||
                               section.getType() == elf::SHT_INIT_ARRAY ||
                               section.getType() == elf::SHT_FINI_ARRAY;
  }
  contents.functions = std::move(by_section[stage_section]);
  std::ranges::sort(contents.functions, {}, &Binary::Symbol::offset);
  return contents;
}

}  // namespace blockjit::ir
