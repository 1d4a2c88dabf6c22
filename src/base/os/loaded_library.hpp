#pragma once

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace gpuscope::os {

// What the dynamic section says of a library of this process. It is valid only within for_each().
// NOLINTBEGIN(performance-no-int-to-ptr): the loader gives its addresses as numbers.
class LoadedLibrary {
 public:
  // The entry of the global offset table through which it calls another library's function.
  struct Import {
    std::string_view name;
    void** slot;

    // A table that the loader has made read-only stays writable, which harms no program.
    bool redirect(void* function) const {
      const auto page_bytes = static_cast<std::uintptr_t>(::getpagesize());
      const auto page = reinterpret_cast<std::uintptr_t>(slot) / page_bytes * page_bytes;
      if (::mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ | PROT_WRITE) != 0) {
        return false;
      }
      std::atomic_ref<void*>(*slot).store(function);
      return true;
    }
  };

  // The loader unloads nothing meanwhile. `visit` runs under its lock, and so must not call dlopen,
  // dlsym or the like.
  static void for_each(const std::function<void(const LoadedLibrary&)>& visit) {
    struct Walk {
      decltype(&visit) action;
      std::exception_ptr failure;
    } walk{&visit, nullptr};
    ::dl_iterate_phdr(
        [](dl_phdr_info* info, std::size_t /*size*/, void* data) {
          Walk& own = *static_cast<Walk*>(data);
          try {
            (*own.action)(LoadedLibrary(*info));
          } catch (const std::exception&) {
            own.failure = std::current_exception();
          }
          return own.failure ? 1 : 0;
        },
        &walk);
    if (walk.failure) {
      std::rethrow_exception(walk.failure);
    }
  }

  std::string_view path() const { return path_; }

  bool is_named(std::string_view prefix) const {
    return path_.substr(path_.rfind('/') + 1).starts_with(prefix);
  }

  bool needs(std::string_view prefix) const {
    return std::ranges::any_of(entries_, [&](const auto& entry) {
      return entry.d_tag == DT_NEEDED && text_at(entry.d_un.d_val).starts_with(prefix);
    });
  }

  std::vector<Import> imports(std::string_view prefix) const {
    std::vector<Import> found;
    const auto* const symbols = table<ElfW(Sym)>(DT_SYMTAB);
    // The second table has the slots of a library that was built with -fno-plt.
    for (const auto& [start, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
      for (const auto& one :
           std::span(table<ElfW(Rela)>(start), value(size) / sizeof(ElfW(Rela)))) {
        const ElfW(Sym) & symbol = symbols[ELF64_R_SYM(one.r_info)];
        if (symbol.st_name != 0 && symbol.st_shndx == SHN_UNDEF &&
            text_at(symbol.st_name).starts_with(prefix)) {
          found.push_back(
              {text_at(symbol.st_name), reinterpret_cast<void**>(base_ + one.r_offset)});
        }
      }
    }
    return found;
  }

 private:
  explicit LoadedLibrary(const dl_phdr_info& info) : path_(info.dlpi_name), base_(info.dlpi_addr) {
    for (const auto& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
      if (segment.p_type == PT_DYNAMIC) {
        entries_ = {reinterpret_cast<const ElfW(Dyn)*>(base_ + segment.p_vaddr),
                    segment.p_memsz / sizeof(ElfW(Dyn))};
      }
    }
  }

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

  std::string_view path_;
  ElfW(Addr) base_;
  std::span<const ElfW(Dyn)> entries_;
};
// NOLINTEND(performance-no-int-to-ptr)

}  // namespace gpuscope::os
