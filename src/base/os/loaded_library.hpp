#pragma once

#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

namespace gpuscope::os {

// What the dynamic section says of a library of this process, which must stay loaded.
// NOLINTBEGIN(performance-no-int-to-ptr): the loader gives its addresses as numbers.
class LoadedLibrary {
 public:
  // The entry of the global offset table through which it calls another library's function.
  struct Import {
    std::string_view name;
    void** slot;
    bool is_read_only;
  };

  explicit LoadedLibrary(const dl_phdr_info& info)
      : path_(info.dlpi_name), base_(info.dlpi_addr), segments_(info.dlpi_phdr, info.dlpi_phnum) {
    for (const auto& segment : segments_) {
      if (segment.p_type == PT_DYNAMIC) {
        entries_ = {reinterpret_cast<const ElfW(Dyn)*>(base_ + segment.p_vaddr),
                    segment.p_memsz / sizeof(ElfW(Dyn))};
      }
    }
  }

  static std::vector<LoadedLibrary> all() {
    std::vector<LoadedLibrary> libraries;
    ::dl_iterate_phdr(
        [](dl_phdr_info* info, std::size_t /*size*/, void* list) {
          static_cast<std::vector<LoadedLibrary>*>(list)->emplace_back(*info);
          return 0;
        },
        &libraries);
    return libraries;
  }

  std::string_view path() const { return path_; }

  bool needs(std::string_view prefix) const {
    return std::ranges::any_of(entries_, [&](const auto& entry) {
      return entry.d_tag == DT_NEEDED && text_at(entry.d_un.d_val).starts_with(prefix);
    });
  }

  std::vector<Import> imports(std::string_view prefix) const {
    std::vector<Import> found;
    const auto* const symbols = table<ElfW(Sym)>(DT_SYMTAB);
    for (const auto& [start, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
      for (const auto& one :
           std::span(table<ElfW(Rela)>(start), value(size) / sizeof(ElfW(Rela)))) {
        const ElfW(Sym) & symbol = symbols[ELF64_R_SYM(one.r_info)];
        if (symbol.st_name != 0 && symbol.st_shndx == SHN_UNDEF &&
            text_at(symbol.st_name).starts_with(prefix)) {
          found.push_back({text_at(symbol.st_name), reinterpret_cast<void**>(base_ + one.r_offset),
                           is_read_only(one.r_offset)});
        }
      }
    }
    return found;
  }

 private:
  ElfW(Addr) value(ElfW(Sxword) tag) const {
    const auto entry = std::ranges::find(entries_, tag, &ElfW(Dyn)::d_tag);
    return entry == entries_.end() ? 0 : entry->d_un.d_ptr;
  }

  // The loader relocates these entries only where it can write to them.
  template <class Row>
  const Row* table(ElfW(Sxword) tag) const {
    const ElfW(Addr) address = value(tag);
    return reinterpret_cast<const Row*>(address + (address < base_ ? base_ : 0));
  }

  std::string_view text_at(std::size_t offset) const { return table<char>(DT_STRTAB) + offset; }

  // The loader protects whole pages alone.
  bool is_read_only(ElfW(Addr) offset) const {
    const auto page_bytes = static_cast<ElfW(Addr)>(::getpagesize());
    return std::ranges::any_of(segments_, [&](const auto& segment) {
      return segment.p_type == PT_GNU_RELRO && offset >= segment.p_vaddr &&
             offset < (segment.p_vaddr + segment.p_memsz) / page_bytes * page_bytes;
    });
  }

  std::string_view path_;
  ElfW(Addr) base_;
  std::span<const ElfW(Phdr)> segments_;
  std::span<const ElfW(Dyn)> entries_;
};
// NOLINTEND(performance-no-int-to-ptr)

}  // namespace gpuscope::os
