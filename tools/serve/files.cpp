#include "tools/serve/files.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "documents/read.h"
#include "documents/text/charset.h"
#include "engine/error.h"
#include "tools/quantity.h"
#include "tools/serve/api_error.h"
#include "tools/serve/json_stream.h"
#include "tools/serve/multipart.h"
#include "tools/serve/paging.h"
#include "tools/serve/percent.h"

namespace longreach::tools {
namespace {

// For the boundaries, the headers and the other fields.
constexpr std::int64_t kFormOverhead = 128 << 10;
constexpr std::size_t kLongestFormValue = 1024;
constexpr Paging kFilePaging{10'000, 10'000, true};
constexpr std::string_view kPurposes[] = {"user_data", "assistants", "vision", "batch", "fine-tune", "evals"};

const std::map<std::string, const char*> kFormFields = {
    {"file", "In any format that is read, or an image. The extension of its name tells some formats apart."},
    {"purpose", "One of OpenAI's, such as user_data, which is the default. It changes nothing."},
    {"encoding", "Of text that is not Unicode, such as GBK. By default it is detected."},
    {"ocr_language", "Of scanned pages, as Tesseract names it. By default it is detected."},
};

ApiError bad_form_field(const std::string& name, std::string_view why, const char* code = "invalid_value") {
  return {400, fmt::format("{} {}", brief(name), why), code, brief(name)};
}

// Takes the parts of an upload's form. The file goes to the disk as it comes.
class UploadForm {
 public:
  UploadForm(Records::Writer& original, std::int64_t limit) : original_(original), limit_(limit) {}

  void begin(const FormPart& part) {
    if (!kFormFields.contains(part.name))
      throw bad_form_field(part.name,
                           part.name.starts_with("expires_after")
                               ? "is not supported here: a file stays until it is deleted. Leave it out."
                               : "is not supported here. Leave it out; /openapi.json lists the fields.",
                           "unsupported_parameter");
    current_ = part.name;
    if (!values_.emplace(current_, "").second)
      throw bad_form_field(current_, "comes twice. Send one at a time.");
    if (current_ != "file") return;
    const std::string& name = values_[current_] = part.filename.value_or("");
    if (name.empty() || name.size() > kLongestFormValue || !is_utf8(name))
      throw bad_form_field(current_,
                           fmt::format("needs a filename in UTF-8, of up to {} bytes.", kLongestFormValue));
  }

  void add(std::string_view bytes) {
    if (current_ == "file") {
      if (original_.size() + std::ssize(bytes) > limit_) throw body_too_large({limit_, "--max-upload"});
      return original_.append(bytes);
    }
    if ((values_[current_] += bytes).size() > kLongestFormValue)
      throw bad_form_field(current_, fmt::format("may take {} bytes at most.", kLongestFormValue));
  }

  UploadLabel label() const {
    if (!value("file")) throw bad_form_field("file", "is missing.", "missing_required_parameter");
    const std::string purpose = value("purpose").value_or("user_data");
    if (std::ranges::count(kPurposes, purpose) == 0)
      throw bad_form_field("purpose", fmt::format("must be one of {}.", fmt::join(kPurposes, ", ")));
    if (const auto encoding = value("encoding"); encoding && !documents::is_known_encoding(*encoding))
      throw bad_form_field("encoding", "is unknown. Give a name such as GBK, Big5 or windows-1252.");
    return {{*value("file"), original_.size(), value("encoding"), value("ocr_language")}, purpose};
  }

 private:
  std::optional<std::string> value(const char* name) const {
    const auto found = values_.find(name);
    return found != values_.end() && !found->second.empty() ? std::optional(found->second) : std::nullopt;
  }

  Records::Writer& original_;
  std::int64_t limit_;
  std::map<std::string, std::string> values_;  // For the file, its name.
  std::string current_;
};

Json upload_as_json(const Upload& upload) {
  constexpr const char* kStages[] = {"waiting", "reading", "indexing"};
  const bool done = upload.stage == Upload::Stage::kDone;
  const TextLabel text = upload.text.value_or(TextLabel());
  return Json::object(
      {{"id", upload.id},
       {"object", "file"},
       {"bytes", upload.label.file.bytes},
       {"created_at", UploadStore::time_of(upload.id)},
       {"expires_at", nullptr},
       {"filename", upload.label.file.name},
       {"purpose", upload.label.purpose},
       {"status", upload.error ? "error"
                  : done       ? "processed"
                               : "uploaded"},
       {"status_details", upload.error},
       {"stage", done ? Json(nullptr) : Json(kStages[static_cast<int>(upload.stage)])},
       {"progress", upload.progress},
       {"tokens", upload.tokens},
       {"pages", text.pages},
       {"warnings", Json::array(std::vector<Json>(text.warnings.begin(), text.warnings.end()))}});
}

void write_document(const Sink& sink, const Document& document) {
  ObjectWriter object(sink);
  object.add("name", document.name);
  write_string(object.key("text"), document.text);
  write_array(object.key("landmarks"), document.landmarks, [&](const Landmark& landmark) {
    sink(Json::object({{"byte", landmark.byte}, {"line", landmark.line}, {"page", landmark.page}}).text());
  });
  object.close();
}

}  // namespace

void FileRoutes::upload(Exchange& exchange) const {
  const std::string id = UploadStore::make_id();
  Records::Writer original = uploads.store().create(id);
  UploadForm form(original, command.max_upload);
  try {
    MultipartParser parser(exchange.head.content_type, std::bind_front(&UploadForm::begin, &form),
                           std::bind_front(&UploadForm::add, &form));
    exchange.connection.read_body({command.max_upload, "--max-upload", kFormOverhead},
                                  std::bind_front(&MultipartParser::push, &parser));
    parser.finish();
  } catch (const std::invalid_argument& error) {
    throw ApiError(400,
                   fmt::format("Cannot read the request's body: {}. Send a form, as curl -F file=@PATH does.",
                               error.what()));
  }
  UploadStore::commit(original, form.label());
  exchange.remark = fmt::format("{}, of {}", id, format_size(original.size()));
  describe(exchange, id);
}

void FileRoutes::list(Exchange& exchange) const {
  const std::optional<std::string> purpose = exchange.head.parameter("purpose");
  std::vector<Listed> items;
  for (const Upload& upload : uploads.list()) {
    if (!purpose || purpose == upload.label.purpose) items.push_back({upload.id, upload_as_json(upload)});
  }
  exchange.respond(kJsonType, page_of(std::move(items), exchange.head, kFilePaging).line());
}

void FileRoutes::describe(Exchange& exchange, const std::string& id) const {
  exchange.respond(kJsonType, upload_as_json(uploads.find(id)).line());
}

void FileRoutes::remove(Exchange& exchange, const std::string& id) const {
  uploads.remove(id);
  exchange.respond(kJsonType, Json::object({{"id", id}, {"object", "file"}, {"deleted", true}}).line());
}

// Whatever it holds, a browser saves it and does not show it.
void FileRoutes::send_content(Exchange& exchange, const std::string& id) const try {
  const std::string headers = fmt::format(
      "{}Content-Disposition: attachment; filename*=UTF-8''{}\r\nX-Content-Type-Options: nosniff\r\n"
      "Content-Security-Policy: sandbox; default-src 'none'\r\n",
      exchange.headers, percent_encode(uploads.find(id).label.file.name));
  const std::optional<Records::Reader> original = uploads.store().open(id);
  if (!original) throw NoSuchUpload(id);
  original->read([](std::string_view) {});  // Damage must show before the status goes out.
  const auto send = [&](std::string_view piece) {
    exchange.connection.stream("application/octet-stream", piece, headers);
  };
  send({});
  original->read(send);
  exchange.connection.end_stream(true);
} catch (const DamageError& error) {
  throw ApiError(500, damage_message(error), "file_damaged");
}

void FileRoutes::send_text(InHand& in_hand, const std::string& id) const try {
  in_hand.exchange.parsed = true;
  const std::vector<Document> documents = in_hand.attend([&] {
    in_hand.add_bytes(uploads.await(id, false, in_hand.poll()).text->bytes);
    return uploads.documents(id, in_hand.poll());
  });
  in_hand.send(0, [&](const Sink& sink) {
    ObjectWriter object(sink);
    write_array(object.key("documents"), documents, std::bind_front(write_document, sink));
    object.close();
  });
} catch (const documents::ReadError& error) {
  throw ApiError(400, error.what(), "invalid_file");
} catch (const std::invalid_argument& error) {
  throw ApiError(400, fmt::format("The file's text cannot be sent: {}.", error.what()), "invalid_file");
}

Json FileRoutes::form_schema() {
  Json::Members properties;
  for (const auto& [name, meaning] : kFormFields) {
    Json::Members property{{"type", "string"}, {"description", meaning}};
    if (name == "file") property.emplace_back("format", "binary");
    properties.emplace_back(name, Json::object(property));
  }
  return Json::object({{"type", "object"},
                       {"required", Json::literal(R"(["file"])")},
                       {"properties", Json::object(properties)}});
}

}  // namespace longreach::tools
