#include "models/text/tokenizer.h"

#include <algorithm>
#include <string>
#include <utility>

#include "models/text/tokenizer_errors.h"
#include "models/text/tokenizer_file.h"
#include "models/utf8.h"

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

// A vector that grows holds its elements twice for a moment, while pages that are only reserved take no RAM.
// So a long text gets room for a token a byte.
std::size_t tokens_to_reserve(std::string_view text) {
  constexpr std::size_t kLongTextBytes = 1 << 18;
  return text.size() < kLongTextBytes ? 0 : text.size() + 1;
}

// The added tokens that are looked for before normalisation, or those after it.
AddedTokenFinder make_finder(const TokenizerFile& file, bool normalized) {
  std::vector<AddedToken> tokens;
  if (normalized) tokens = file.whole_pieces;
  for (const AddedToken& token : file.added_tokens) {
    if (token.normalized != normalized) continue;
    tokens.push_back(token);
    if (normalized) tokens.back().text = NormalizedText(token.text, file.normalization).text();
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
        normalization(file.normalization),
        normalized_tokens(make_finder(file, true)),
        metaspace(file.metaspace),
        pre_tokenizer(file.split_rules),
        bpe(vocabulary, std::move(file.merges), file.whole_words),
        strips_leading_space(file.strips_leading_space),
        opening(std::move(file.opening)) {}

  // With `continues`, the text goes on from an earlier one.
  void encode(std::string_view text, const MarkupRanges& markup, bool continues, const Sink& sink) const {
    Bpe::Workspace workspace;
    const auto as_given = [](std::size_t offset) { return offset; };
    around(raw_tokens, text, as_given, markup, sink, [&](std::string_view stretch) {
      const std::size_t start = stretch.data() - text.data();
      Normalization steps = normalization;
      if (continues && start == 0) steps.leading_space = false;
      const NormalizedText normalized(stretch, steps);
      const auto source = [&](std::size_t offset) { return start + normalized.source_offset(offset); };

      around(normalized_tokens, normalized.text(), source, markup, sink, [&](std::string_view words) {
        const std::size_t begin = words.data() - normalized.text().data();
        const auto emit = [&](Token token, std::size_t offset) { sink(token, source(begin + offset)); };
        if (!metaspace) return encode_words(words, workspace, emit);

        const bool wants_space = source(begin) == 0 ? !continues && metaspace != Metaspace::kNever
                                                    : metaspace == Metaspace::kAlways;
        const bool has_space = words.starts_with(' ') || words.starts_with(utf8::kSpaceMark);
        const NormalizedText spaced(words,
                                    {.marks_to_spaces = true, .leading_space = wants_space && !has_space});
        encode_words(spaced.text(), workspace,
                     [&](Token token, std::size_t offset) { emit(token, spaced.source_offset(offset)); });
      });
    });
  }

  // Gives `emit` each token with its offset in `words`.
  void encode_words(std::string_view words, Bpe::Workspace& workspace, const auto& emit) const {
    std::size_t start = 0;
    const Bpe::Sink sink = [&](std::span<const Bpe::Piece> pieces, std::size_t begin) {
      for (const auto [token, offset] : pieces) emit(token, start + begin + offset);
    };
    pre_tokenizer.split(words, [&](std::string_view word) {
      while (!word.empty()) {
        const std::string_view part = word.substr(0, bpe.independent_prefix(word));
        start = part.data() - words.data();
        bpe.encode(part, workspace, sink);
        word.remove_prefix(part.size());
      }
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
  Normalization normalization;
  AddedTokenFinder normalized_tokens;
  std::optional<Metaspace> metaspace;
  PreTokenizer pre_tokenizer;
  Bpe bpe;
  bool strips_leading_space;
  std::optional<std::string> opening;
};

Tokenizer::Tokenizer(const std::filesystem::path& path, TokenizerFile file)
    : pipeline_(tokenizer_errors::in_file(
          path, [&] { return std::make_unique<const Pipeline>(std::move(file)); })) {}

Tokenizer::Tokenizer(const std::filesystem::path& tokenizer_json)
    : Tokenizer(tokenizer_json, read_tokenizer_file(tokenizer_json)) {}

std::optional<Tokenizer> Tokenizer::from_checkpoint(const FindFile& find_file) {
  if (const auto json = find_file("tokenizer.json")) return Tokenizer(*json);
  if (const auto model = find_file("tokenizer.model")) {
    return Tokenizer(*model, read_sentencepiece_file(*model, read_tokenizer_config(find_file)));
  }
  const auto vocabulary = find_file("vocab.json");
  const auto merges = vocabulary ? find_file("merges.txt") : std::nullopt;
  if (!merges) return std::nullopt;
  return Tokenizer(*vocabulary, read_merges_files(*vocabulary, *merges, read_tokenizer_config(find_file)));
}

Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  std::vector<Token> tokens;
  tokens.reserve(tokens_to_reserve(text));
  pipeline_->encode(text, {}, /*continues=*/false,
                    [&](Token token, std::size_t) { tokens.push_back(token); });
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
  encoding.tokens.reserve(tokens_to_reserve(text));
  encoding.offsets.reserve(tokens_to_reserve(text));
  const bool continues = !segments.empty() && !segments.front().markup;
  pipeline_->encode(text, markup, continues, [&](Token token, std::size_t offset) {
    encoding.tokens.push_back(token);
    encoding.offsets.push_back(static_cast<std::int64_t>(offset));
  });
  return encoding;
}

std::string_view Tokenizer::bytes(Token token) const { return pipeline_->vocabulary.bytes(token); }

bool Tokenizer::is_control(Token token) const {
  return pipeline_->vocabulary.kind(token) == TokenKind::kControl;
}

bool Tokenizer::strips_leading_space() const { return pipeline_->strips_leading_space; }

const std::optional<std::string>& Tokenizer::opening() const { return pipeline_->opening; }

std::optional<Token> Tokenizer::find(std::string_view exact_token_text) const {
  if (const auto token = pipeline_->raw_tokens.find(exact_token_text)) return token;
  if (const auto token = pipeline_->vocabulary.find_piece(exact_token_text)) return token;
  const NormalizedText normalized(exact_token_text, pipeline_->normalization);
  for (const std::string_view text : {exact_token_text, normalized.text()}) {
    const auto token = pipeline_->normalized_tokens.find(text);
    if (token && bytes(*token) == exact_token_text) return token;
  }
  return exact_token_text.size() == 1 ? pipeline_->vocabulary.find_fallback(exact_token_text[0])
                                      : std::nullopt;
}

std::int64_t Tokenizer::size() const { return pipeline_->vocabulary.size(); }

}  // namespace longreach::models
