#include "models/text/tokenizer.h"

#include <algorithm>
#include <string>
#include <utility>

#include "models/error.h"
#include "models/text/tokenizer_file.h"

namespace longreach::models {
namespace {

// Where the markup lies in the joined segments. Markup segments that touch count as one.
class MarkupRanges {
 public:
  void add(std::size_t begin, std::size_t end) {
    if (!ranges_.empty() && ranges_.back().end == begin) {
      ranges_.back().end = end;
    } else {
      ranges_.push_back({begin, end});
    }
  }

  bool covers(std::size_t first, std::size_t last) const {
    const auto range = std::ranges::upper_bound(ranges_, last, {}, &Range::end);
    return range != ranges_.end() && range->begin <= first;
  }

 private:
  struct Range {
    std::size_t begin, end;
  };
  std::vector<Range> ranges_;
};

// The added tokens that are looked for before normalisation, or those after it.
AddedTokenFinder make_finder(const TokenizerFile& file, bool normalized) {
  std::vector<AddedToken> tokens;
  for (const AddedToken& token : file.added_tokens) {
    if (token.normalized != normalized) continue;
    tokens.push_back(token);
    if (normalized) tokens.back().text = NormalizedText(token.text, file.normal_form).text();
  }
  return AddedTokenFinder(std::move(tokens));
}

}  // namespace

struct Tokenizer::Pipeline {
  // Receives each token with the offset at which it starts.
  using Sink = std::function<void(Token, std::size_t)>;

  explicit Pipeline(TokenizerFile file)
      : vocabulary(std::move(file.vocabulary)),
        raw_tokens(make_finder(file, false)),
        normal_form(file.normal_form),
        normalized_tokens(make_finder(file, true)),
        pre_tokenizer(file.split_rules),
        bpe(vocabulary, std::move(file.merges), file.whole_words) {}

  void encode(std::string_view text, const MarkupRanges& markup, const Sink& sink) const {
    Bpe::Workspace workspace;
    const auto as_given = [](std::size_t offset) { return offset; };
    around(raw_tokens, text, as_given, markup, sink, [&](std::string_view stretch) {
      const NormalizedText normalized(stretch, normal_form);
      const std::size_t start = stretch.data() - text.data();
      const auto source = [&](std::size_t offset) { return start + normalized.source_offset(offset); };

      around(normalized_tokens, normalized.text(), source, markup, sink, [&](std::string_view words) {
        pre_tokenizer.split(words, [&](std::string_view word) {
          const std::size_t word_start = word.data() - normalized.text().data();
          for (const auto [token, offset] : bpe.encode(word, workspace))
            sink(token, source(word_start + offset));
        });
      });
    });
  }

  // Gives the added tokens in `text` to the sink, and the stretches around them to `encode_stretch`, in
  // order. `source` maps an offset in `text` to one in the input.
  static void around(const AddedTokenFinder& finder, std::string_view text, const auto& source,
                     const MarkupRanges& markup, const Sink& sink, const auto& encode_stretch) {
    const AddedTokenFinder::IsMarkup is_markup = [&](std::size_t first, std::size_t last) {
      return markup.covers(source(first), source(last));
    };
    std::size_t done = 0;
    while (const auto match = finder.next(text, done, is_markup)) {
      encode_stretch(text.substr(done, match->begin - done));
      sink(match->token, source(match->begin));
      done = match->end;
    }
    encode_stretch(text.substr(done));
  }

  Vocabulary vocabulary;
  // The steps, in the order that a text passes them.
  AddedTokenFinder raw_tokens;
  std::optional<NormalForm> normal_form;
  AddedTokenFinder normalized_tokens;
  PreTokenizer pre_tokenizer;
  Bpe bpe;
};

Tokenizer::Tokenizer(const std::filesystem::path& tokenizer_json) {
  try {
    pipeline_ = std::make_unique<const Pipeline>(read_tokenizer_file(tokenizer_json));
  } catch (const ModelError& error) {
    throw ModelError(tokenizer_json.string() + " " + error.what());
  }
}

Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  std::vector<Token> tokens;
  pipeline_->encode(text, {}, [&](Token token, std::size_t) { tokens.push_back(token); });
  return tokens;
}

Encoding Tokenizer::encode(std::span<const Segment> segments) const {
  std::size_t total = 0;
  for (const Segment& segment : segments) total += segment.text.size();
  std::string text;
  text.reserve(total);
  MarkupRanges markup;
  for (const Segment& segment : segments) {
    if (segment.markup) markup.add(text.size(), text.size() + segment.text.size());
    text += segment.text;
  }

  Encoding encoding;
  pipeline_->encode(text, markup, [&](Token token, std::size_t offset) {
    encoding.tokens.push_back(token);
    encoding.offsets.push_back(static_cast<std::int64_t>(offset));
  });
  return encoding;
}

std::string_view Tokenizer::bytes(Token token) const { return pipeline_->vocabulary.bytes(token); }

bool Tokenizer::is_control(Token token) const {
  return pipeline_->vocabulary.kind(token) == TokenKind::kControl;
}

std::optional<Token> Tokenizer::find(std::string_view exact_token_text) const {
  if (const auto token = pipeline_->raw_tokens.find(exact_token_text)) return token;
  if (const auto token = pipeline_->normalized_tokens.find(exact_token_text)) return token;
  return pipeline_->vocabulary.find_piece(exact_token_text);
}

std::int64_t Tokenizer::size() const { return pipeline_->vocabulary.size(); }

}  // namespace longreach::models
