#include "storage/lease.h"

#include <fcntl.h>

#include "storage/codec.h"

namespace longreach::storage {
namespace {

constexpr const char* kLeaseExtension = ".lease";

File make_lease(const Folder& folder, const std::filesystem::path& name) {
  folder.make(kLeasesFolder);
  return {folder, name, O_RDWR | O_CREAT | O_EXCL};
}

std::vector<std::filesystem::path> list_leases(const Folder& folder, bool held) {
  std::vector<std::filesystem::path> names;
  for (const std::string& entry : folder.list(kLeasesFolder)) {
    if (!entry.ends_with(kLeaseExtension)) continue;
    std::filesystem::path name = std::filesystem::path(kLeasesFolder) / entry;
    const std::optional<File> file = File::open_if_present(folder, name, O_RDONLY);
    if (file && (file->held() > 0) == held) names.push_back(std::move(name));
  }
  return names;
}

}  // namespace

Lease::Lease(const Folder& folder)
    : folder_(folder),
      name_(context_file(kLeasesFolder, random_number(), kLeaseExtension + 1)),
      file_(make_lease(folder, name_)) {
  file_.hold(1);
  folder.sync(kLeasesFolder);
  folder.sync({});  // The command that made the store's folders may have been killed before it synced.
}

void Lease::set(const Terms& terms) const {
  file_.write(
      bytes_of(FieldWriter().number(terms.context).number(terms.granted).number(terms.promised).bytes()), 0);
}

std::vector<Lease::Terms> Lease::others(const Folder& folder, const Lease* own) {
  std::vector<Terms> all;
  for (const std::filesystem::path& name : list_leases(folder, true)) {
    if (own != nullptr && name == own->name_) continue;
    std::string bytes = read_whole(folder, name);
    bytes.resize(sizeof(Terms));  // Its holder may have failed to set them.
    FieldReader fields(bytes);
    all.push_back({fields.number<ContextId>(), fields.number(), fields.number()});
  }
  return all;
}

std::vector<std::filesystem::path> Lease::abandoned(const Folder& folder) {
  return list_leases(folder, false);
}

}  // namespace longreach::storage
