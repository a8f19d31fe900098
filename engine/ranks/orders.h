#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/attention/reach.h"
#include "engine/options.h"
#include "memory/tiers.h"
#include "models/decoder/decoder.h"
#include "models/vision/pixels.h"

// All that ranks do is to obey orders, which each gets alike. Rank 0's process alone decides what comes next,
// so nothing that is done together depends on what one rank has cached or stored. An order says how long its
// sequence is, and a rank that went further, in one that failed elsewhere, goes back.
namespace longreach::ranks {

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
    Reach reach;
    bool reuse_selection = false;
    std::vector<std::vector<std::int64_t>> focus;
  };

  std::vector<Chunk> chunks;  // One for all the tokens, within a page, or else one for each.
  std::vector<models::Token> tokens;
  models::Decoder::Until until = models::Decoder::Until::kOutput;
  std::vector<float> picture_rows;  // One for each negative token.
  std::vector<float> heat_weights;  // With one for each token, it reports the heat of each block.
};

// Computes the logits of some rows of the last Forward.
struct Score {
  models::Slice rows;
};

// Computes one row, as if of logits: the dot product of each token's embedding with a direction.
struct Project {
  std::vector<float> direction;
};

// Reports the rank's part of one row of the last Score or Project.
struct Download {
  std::int64_t row = 0;
};

// Rank 0 reports the tokens' embeddings.
struct Embed {
  std::vector<models::Token> tokens;
};

// Rank 0 reports the rows that the vision tower makes of a tile.
struct Encode {
  models::Pixels tile;
};

// Makes a page of a full tail.
struct Seal {
  SequenceId id = 0;
  std::int64_t page = 0;
  bool kept = false;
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

// Waits for the queued writes and reads, and leaves their failures for later orders to report.
struct Drain {};

// These two get no report. The first ends the engine, and the second the other processes.
struct Close {};
struct Quit {};

using Order = std::variant<Open, Settle, Load, Begin, End, Rewind, Keep, Grow, Adopt, Reuse, Forward, Score,
                           Project, Download, Embed, Encode, Seal, Inspect, Mend, Save, Drain, Close, Quit>;

// A rank, as it has been set up so far.
struct Member {
  std::string device;
  std::string arithmetic;
  std::optional<kernels::Card> card;
  std::int64_t batch = 0;
  storage::Digest weights;  // Of its part of the checkpoint, as that was read.
  storage::Digest model;    // Of its config and a sample of its checkpoint, which all must have alike.
};

// What a store has of a sequence.
struct Holding {
  std::uint64_t context = 0;
  bool known = false;
  std::vector<bool> found;  // For each page.
};

// One rank's answer to an order, which fills in the field that it needs.
struct Report {
  Member member;
  Holding holding;
  std::vector<float> values;
  std::optional<std::int64_t> damaged;
  memory::TierStats tiers;
  std::exception_ptr failure;
};

}  // namespace longreach::ranks
