#include "storage/weights_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "storage/audit.h"
#include "storage/checksum.h"
#include "storage/codec.h"
#include "storage/reservation.h"

namespace longreach::storage {
namespace {

constexpr std::string_view kWeightsMagic = "longreach weights 1";
// A longer name is cut in the label, which only shows it.
constexpr std::size_t kLongestModelName = 2048;
constexpr std::int64_t kCheckedLabelBytes = kSectorBytes - kChecksumBytes;

Sector encode_label(const WeightsLabel& label) {
  FieldWriter fields;
  fields.text(kWeightsMagic).digest(label.key).digest(label.checkpoint).number(label.bytes);
  fields.number(label.checksum).text(label.model.substr(0, kLongestModelName)).text(label.form);
  Sector sector{};
  std::ranges::copy(bytes_of(fields.bytes()), sector.bytes);
  store_checksum({sector.bytes, kCheckedLabelBytes}, 0, sector.bytes + kCheckedLabelBytes);
  return sector;
}

// Of the whole store, as the cap counts it.
std::int64_t store_bytes(const Folder& folder, const Ledger& ledger) {
  std::int64_t bytes = *ledger.total() + uncounted_bytes(folder) + weights_bytes(folder);
  for (const Lease::Terms& other : Lease::others(folder, nullptr)) bytes += other.granted + other.promised;
  return bytes;
}

}  // namespace

std::uint64_t WeightsLabel::id() const {
  return Hasher().add(std::string_view(model).substr(0, kLongestModelName)).add(form).digest().low;
}

std::uint64_t WeightsLabel::checksum_of(std::int64_t offset, std::span<const std::byte> chunk) const {
  return XXH3_64bits_withSeed(chunk.data(), chunk.size(), key.low + offset);
}

std::filesystem::path weights_name(std::uint64_t id) { return context_file(kWeightsFolder, id, "weights"); }

std::optional<WeightsLabel> read_weights_label(const File& file) try {
  const std::int64_t bytes = file.size() - kSectorBytes;
  if (bytes <= 0 || bytes % kWeightsChunkBytes != 0) return std::nullopt;
  std::string sector(kSectorBytes, '\0');
  file.read(room_of(sector), bytes);
  FieldReader fields(sector);
  if (!matches_checksum(bytes_of(sector).first(kCheckedLabelBytes), 0,
                        &bytes_of(sector)[kCheckedLabelBytes]) ||
      fields.text() != kWeightsMagic)
    return std::nullopt;
  WeightsLabel label{.key = fields.digest(),
                     .checkpoint = fields.digest(),
                     .bytes = fields.number(),
                     .checksum = fields.number<std::uint64_t>()};
  label.model = fields.text();
  label.form = fields.text();
  return label.bytes == bytes ? std::optional(std::move(label)) : std::nullopt;
} catch (const DamageError&) {
  return std::nullopt;
}

std::vector<WeightsFile> list_weights(const Folder& folder) {
  std::vector<WeightsFile> all;
  for (const std::string& name : folder.list(kWeightsFolder)) {
    std::uint64_t id = 0;
    std::from_chars(name.data(), name.data() + name.size(), id, 16);
    if (weights_name(id).filename() != name) continue;
    const std::optional<File> file = File::open_if_present(folder, weights_name(id), O_RDONLY);
    if (!file) continue;
    struct stat status {};
    fstat(file->descriptor(), &status);
    const std::chrono::nanoseconds last_use =
        std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
    all.push_back({id, read_weights_label(*file), file->size(), last_use.count(), file->held() > 0});
  }
  std::ranges::stable_sort(all, {}, &WeightsFile::last_use);
  return all;
}

std::int64_t weights_bytes(const Folder& folder) {
  std::int64_t bytes = 0;
  for (const WeightsFile& file : list_weights(folder)) bytes += file.bytes;
  return bytes;
}

void touch_weights(const File& file) { futimens(file.descriptor(), nullptr); }

bool has_damaged_weights(const Folder& folder, std::uint64_t id, const std::function<void()>& progress) try {
  const std::optional<File> file = File::open_if_present(folder, weights_name(id), O_RDONLY);
  const std::optional<WeightsLabel> label = file ? read_weights_label(*file) : std::nullopt;
  if (!label) return false;
  std::vector<std::byte> chunk(kWeightsChunkBytes);
  std::uint64_t checksum = 0;
  for (std::int64_t offset = 0; offset < label->bytes; offset += kWeightsChunkBytes) {
    progress();
    file->read(chunk, offset);
    checksum += label->checksum_of(offset, chunk);
  }
  return checksum != label->checksum;
} catch (const DamageError&) {
  return true;
}

std::int64_t evict_weights(const Folder& folder, std::int64_t bytes) {
  std::int64_t freed = 0;
  if (bytes <= 0) return freed;
  for (const WeightsFile& file : list_weights(folder)) {
    if (freed >= bytes) break;
    folder.remove(weights_name(file.id));
    freed += file.bytes;
  }
  return freed;
}

WeightsWriter::WeightsWriter(const Folder& folder, WeightsLabel label, std::span<const std::byte> weights,
                             std::int64_t limit, const Warn& warn)
    : folder_(folder), label_(std::move(label)), weights_(weights) {
  label_.bytes = std::ssize(weights);
  label_.checksum = 0;
  const std::uint64_t id = label_.id();
  const std::int64_t size = label_.bytes + kSectorBytes;
  // The store is not made for nothing.
  if (size > limit && folder.list(kWeightsFolder).empty()) return;
  with_ledger(folder, warn, [&](Ledger& ledger, const Marker&) {
    std::vector<WeightsFile> idle = list_weights(folder);
    const auto old = std::ranges::find(idle, id, &WeightsFile::id);
    if (old != idle.end() && old->in_use && !old->label) return;
    folder.remove(weights_name(id));
    std::erase_if(idle, [&](const WeightsFile& file) { return file.in_use || file.id == id; });

    std::int64_t excess = store_bytes(folder, ledger) + size - limit;
    std::size_t evicted = 0;
    for (; excess > 0 && evicted < idle.size(); ++evicted) excess -= idle[evicted].bytes;
    if (excess > 0) return;
    for (const WeightsFile& file : std::span(idle).first(evicted)) folder.remove(weights_name(file.id));

    folder.make(kWeightsFolder);
    File file(folder, weights_name(id), O_RDWR | O_CREAT | O_EXCL);
    try {
      file.hold(1);
      file.resize(size);
    } catch (const StoreError&) {
      folder.remove(weights_name(id));
      throw;
    }
    file_.emplace(std::move(file));
  });
}

// If it cannot be deleted, the next writer or an eviction will.
WeightsWriter::~WeightsWriter() {
  if (file_) folder_.file_system().remove(folder_.path() / weights_name(label_.id()));
}

void WeightsWriter::advance() {
  const std::span<const std::byte> chunk = weights_.subspan(written_, kWeightsChunkBytes);
  const std::uint64_t checksum = label_.checksum_of(written_, chunk);
  file_->write(chunk, written_);
  label_.checksum += checksum;
  written_ += kWeightsChunkBytes;
  if (written_ < label_.bytes) return;
  const Sector sector = encode_label(label_);
  file_->write(sector.bytes, written_);
  file_.reset();
}

}  // namespace longreach::storage
