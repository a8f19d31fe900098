#include "models/hub/blob.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "kernels/tensor.h"
#include "models/error.h"

namespace longreach::models {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kMiB = 1 << 20;

class Digest {
 public:
  explicit Digest(const EVP_MD* algorithm) {
    check(context_ ? EVP_DigestInit_ex(context_.get(), algorithm, nullptr) : 0);
  }

  void add(std::string_view bytes) { check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size())); }

  std::string finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
    unsigned size = 0;
    check(EVP_DigestFinal_ex(context_.get(), bytes.data(), &size));
    std::string hex;
    for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", bytes[i]);
    return hex;
  }

 private:
  static void check(int result) {
    if (result != 1) throw ModelError("OpenSSL cannot compute the checksum of a download");
  }

  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

// Null if `etag` is no checksum.
const EVP_MD* algorithm_of(std::string_view etag) {
  if (is_hash(etag, kSha256Digits)) return EVP_sha256();
  if (is_hash(etag, kSha1Digits)) return EVP_sha1();
  return is_hash(etag, kMd5Digits) ? EVP_md5() : nullptr;
}

void check_room(const fs::path& folder, std::int64_t needed) {
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  // Some network file systems report no size at all.
  if (error || space.capacity == 0 || std::cmp_greater_equal(space.available, needed)) return;
  throw ModelError(
      fmt::format("the download needs {} MiB more, but {} has {} MiB free.\nFree some space, or set HF_HOME "
                  "to a larger disk.",
                  kernels::ceil_div(needed, kMiB), folder.string(), space.available / kMiB));
}

}  // namespace

bool is_hash(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string blob_name(const std::string& etag, const std::string& place) {
  std::string lower = etag;
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (algorithm_of(lower) != nullptr) return lower;
  Digest digest(EVP_sha256());
  digest.add(fmt::format("{}\n{}", place, etag));
  return "unchecked-" + digest.finish();
}

bool Blob::matches(const fs::path& file, const Tick& tick) const {
  std::error_code error;
  if (std::cmp_not_equal(fs::file_size(file, error), size) || error) return false;
  const EVP_MD* algorithm = algorithm_of(etag);
  if (algorithm == nullptr) return true;
  const InputFile input(file);
  Digest digest(algorithm);
  if (etag.size() == kSha1Digits) digest.add(fmt::format("blob {}{}", size, '\0'));
  for (std::int64_t offset = 0; offset < size; offset += kMiB) {
    digest.add(input.read(offset, std::min(kMiB, size - offset)));
    tick();
  }
  return digest.finish() == etag;
}

PartialBlob::PartialBlob(const fs::path& destination, Blob blob)
    : destination_(destination),
      path_(destination.string() + ".incomplete"),
      blob_(std::move(blob)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) {
  if (descriptor_.get() < 0) throw_unwritable(path_, errno);
  size_ = lseek(descriptor_.get(), 0, SEEK_END);
  if (size_ < 0 || size_ > blob_.size) clear();
  check_room(path_.parent_path(), blob_.size - size_);
}

void PartialBlob::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_.get(), bytes.data(), bytes.size(), size_);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw_unwritable(path_, errno);
    size_ += count;
    bytes.remove_prefix(count);
  }
}

void PartialBlob::clear() {
  if (ftruncate(descriptor_.get(), 0) != 0) throw_unwritable(path_, errno);
  size_ = 0;
}

bool PartialBlob::finish(const Tick& tick) {
  if (!blob_.matches(path_, tick)) {
    clear();
    return false;
  }
  // Synced first: a file under its final name is trusted from then on, even after a power cut.
  if (fdatasync(descriptor_.get()) != 0 || std::rename(path_.c_str(), destination_.c_str()) != 0) {
    throw_unwritable(destination_, errno);
  }
  return true;
}

void throw_unwritable(const fs::path& path, int error) {
  throw ModelError(
      fmt::format("cannot write {}: {}.\nSet HF_HOME to a writable folder with room for the model.",
                  path.string(), std::generic_category().message(error)));
}

}  // namespace longreach::models
