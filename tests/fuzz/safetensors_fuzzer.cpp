#include <vector>

#include "models/checkpoint/safetensors.h"
#include "models/error.h"
#include "tests/fuzz/fuzzing.h"

// The input is a header and the data. The header's length is put before it, unless there is no rule between.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace longreach;
  std::string_view rest = test::as_text(data, size);
  const std::string_view header = test::take_part(rest);
  const std::uint64_t length = header.size();
  std::string file(reinterpret_cast<const char*>(&length), length == size ? 0 : sizeof length);
  test::scratch_folder().write("model.safetensors", file.append(header).append(rest));
  static models::ModelFiles files(test::scratch_folder().write("config.json", "{}").parent_path());
  try {
    const models::TensorFiles tensors(files, {});
    for (const std::string& name : tensors.names()) {
      const models::TensorInfo& tensor = tensors.require(name, std::vector<std::int64_t>{2, 2});
      test::require(tensor.offset >= 8 && tensor.offset + tensor.bytes <= std::ssize(file));
      std::vector<std::byte> bytes(tensor.bytes);
      tensors.read(tensor, 0, bytes);
    }
  } catch (const models::ModelError&) {
    return 0;
  }
  return 0;
}
