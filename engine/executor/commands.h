#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/attention/reach.h"
#include "engine/options.h"
#include "memory/tiers.h"
#include "models/decoder/decoder.h"
#include "models/vision/pixels.h"

// A worker executes the commands that rank 0 broadcasts. Rank 0 alone decides what comes next, so nothing
// that workers do together depends on what one of them has cached or stored. A command says how long its
// sequence is, so a worker that got further in a failed one goes back.
namespace longreach::executor {

using SequenceId = std::int64_t;

// An engine is made by these three. The first opens the devices.
struct Open {
  std::string model;
  EngineOptions options;
  std::int64_t tokens = 0;
};

// Plans. With `fetch`, it goes on to get the weights, and reports the largest batch that fits.
struct Settle {
  std::vector<kernels::Card> cards;  // Of all the ranks.
  bool fetch = false;
};

struct Load {
  std::int64_t batch = 1;
  kernels::Rendezvous rendezvous{};
};

// Frees all but the weights. There must be no sequences.
struct Release {};

// After that, plans for another length, on the same devices and with the same split and batch.
struct Resize {
  EngineOptions options;
  std::int64_t tokens = 0;
};

struct Begin {
  SequenceId id = 0;
  std::optional<SequenceId> original;  // To be copied.
};

struct End {
  SequenceId id = 0;
};

// Cuts a sequence back to its first pages, and takes it out of the store.
struct Rewind {
  SequenceId id = 0;
  std::int64_t pages = 0;
};

// Gives it a place in each process's store, and reports which of its pages are there.
struct Keep {
  SequenceId id = 0;
  storage::Input input;
  storage::Digest fingerprint;
  std::vector<models::Token> tokens;
  std::vector<storage::RowsShape> images;
  std::optional<std::uint64_t> predecessor;  // In rank 0's store.
  std::optional<storage::Growth> growth;
};

// Cuts a conversation back to `pages`, and gives it other places from page `first` on. Reports which of those
// pages the stores have.
struct Grow {
  SequenceId id = 0;
  std::int64_t pages = 0;
  std::int64_t first = 0;
  std::vector<models::Token> tokens;
  std::vector<storage::RowsShape> images;
  std::int64_t text_bytes = 0;
};

// Cuts it back to pages that all the stores have, and hands those over to them.
struct Adopt {
  SequenceId id = 0;
  std::int64_t pages = 0;
  std::uint64_t context = 0;  // Its name in rank 0's store.
};

// Appends a page that all the stores have.
struct Reuse {
  SequenceId id = 0;
  std::int64_t page = 0;
};

// Runs tokens through the decoder, and puts their keys and values in the tails.
struct Forward {
  struct Chunk {
    SequenceId id = 0;
    std::int64_t position = 0;
    std::int64_t count = 0;  // Of its tokens, which lie within one page.
    Reach reach;
    bool reuse_selection = false;
    std::vector<std::vector<std::int64_t>> focus;
    std::int64_t pages =
        0;  // Of its sequence. They reach past it, if it is computed again only for its state.
    // The slots of the recurrent state. At position 0, the first is not read.
    int state_before = 0;
    int state_after = 0;
  };

  std::vector<Chunk> chunks;
  std::vector<models::Token> tokens;  // Of all the chunks, in order.
  models::Decoder::Until until = models::Decoder::Until::kStored;
  std::vector<float> picture_rows;   // One for each negative token.
  std::vector<float> score_weights;  // With one for each token, it reports the attention score of each block.
  HeadGroups score_groups;
  bool measures_mass = false;  // Without those, whether it reports AttentionProbe::mass.
  // Whether the chunks are several whole pages of one sequence, in order. They are then *open*, and not in
  // its tail.
  bool opens_pages = false;
};

// Computes the logits of some rows of the last Forward.
struct Score {
  models::Slice rows;
  bool likeliest = false;  // Whether it reports those of each row.
};

// Reports the rank's part of one row of the last Score.
struct Download {
  std::int64_t row = 0;
};

// Rank 0 reports the rows that the vision tower makes of a tile.
struct Encode {
  models::Pixels tile;
};

// Makes a page of a full tail, or of one that the last Forward left open.
struct Seal {
  SequenceId id = 0;
  std::int64_t page = 0;
  bool kept = false;
  std::optional<std::int64_t> open;  // Its place among those.
};

// Copies some tokens' keys and values between the page that a sequence is filling and a slot of RecentPages.
// The rest of their blocks comes too.
struct CopyTail {
  SequenceId id = 0;
  std::int64_t page = 0;
  std::int64_t slot = 0;
  std::int64_t first = 0;
  std::int64_t end = 0;
  bool recalls = false;  // Whether the slot is the source.
};

// Stores the state after the first pages of a sequence that is kept, unless it is there.
struct SaveState {
  SequenceId id = 0;
  std::int64_t pages = 0;
  int slot = 0;
};

// Loads the latest stored state after no more than `pages`, and reports after how many that is. The sequence
// has the state after `held`, and keeps that if the store has no later one. A damaged one makes way for an
// earlier one, or none.
struct RecallState {
  SequenceId id = 0;
  std::int64_t pages = 0;
  std::int64_t held = 0;
  int slot = 0;
};

// Reports the first page of which a read has failed.
struct Inspect {
  SequenceId id = 0;
};

// Writes that page again, from the full tail of `source`. Every rank does, since one may not yet have met its
// damage.
struct Mend {
  SequenceId id = 0;
  std::int64_t page = 0;
  SequenceId source = 0;
};

// Waits until the sealed pages are written, and those in the store are durable.
struct Save {
  SequenceId id = 0;
};

// Waits for the queued writes and reads, and leaves their failures for later commands to report.
struct Drain {};

// These two get no report. The first ends the engine, and the second the other processes.
struct Close {};
struct Quit {};

using Command = std::variant<Open, Settle, Load, Release, Resize, Begin, End, Rewind, Keep, Grow, Adopt,
                             Reuse, Forward, Score, Download, Encode, Seal, CopyTail, SaveState, RecallState,
                             Inspect, Mend, Save, Drain, Close, Quit>;

// A worker, as it has been set up so far.
struct WorkerInfo {
  std::string device;
  std::string arithmetic;
  std::optional<kernels::Card> card;
  std::int64_t batch = 0;
  storage::Digest weights;  // Of its part of the checkpoint, as that was read.
  storage::Digest model;    // Of its config and a sample of its checkpoint, which all must have alike.
};

// What a store has of a sequence.
struct StoredPages {
  std::uint64_t context = 0;
  bool known = false;
  std::vector<bool> found;   // For each page.
  std::vector<bool> states;  // For each page, whether a sequence can go on from its end.
};

// A rank's tokens whose logits lie above a floor, in any order.
struct LikeliestPart {
  std::vector<kernels::TokenLogit> tokens;
  float floor = 0;
  bool all_finite = true;
};

// One worker's answer to a command, which fills in the field that it needs.
struct Report {
  WorkerInfo worker;
  StoredPages stored;
  std::vector<float> values;
  std::vector<LikeliestPart> likeliest;
  std::optional<std::int64_t> damaged;
  std::optional<std::int64_t> recalled;  // From a rank that has a state.
  memory::TierStats tiers;
  std::exception_ptr failure;
};

// Commands and reports pass between processes that run the same build on the same kind of processor. Of
// EngineOptions, only those travel that all processes must have alike.
std::string encode_command(const Command& command);
// The others are taken from `own`.
Command decode_command(std::string bytes, const EngineOptions& own);

std::string encode_report(const Report& report);
// A failure keeps its type, and its message says whose it is.
Report decode_report(const std::string& bytes, std::string_view sender);

}  // namespace longreach::executor
