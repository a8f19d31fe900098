#include "tests/storage/workload.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <deque>
#include <string>

#include "storage/inventory.h"
#include "storage/journal.h"
#include "storage/transaction.h"

namespace longreach::test {
namespace {

using namespace storage;

constexpr const char* kPath = "/cache/store";

Text log() { return document("log.txt", 2); }
Text longer_log() { return log().grown(1); }
Text chat() { return document("chat", 1).saved_as("plans"); }
Text copy() { return log().fork("copy.txt", 1, 1); }
Text book() { return document("book.txt", 1); }

void write(const User& user, Chain& chain, const Text& text, std::int64_t page) {
  if (const std::error_code error = write_page(chain, text, page)) throw user.folder.write_error(error);
}

// Each page is saved before the next is written, so that the operations come in the same order every time.
void ingest(World& world, User& user, const Text& text, std::int64_t end) {
  const auto chain = user.open(text);
  std::int64_t& saved = world.saved.try_emplace(chain->id(), World::Saved{text}).first->second.pages;
  const std::string letters = survey(*chain, text);
  if (!world.rebuilt && user.warnings.about("catalogue") == 0 && !world.damaged) {
    EXPECT_EQ(letters.find('!'), std::string::npos) << letters;
  }
  for (std::int64_t page = 0; page < end; ++page) {
    if (letters[page] != '+') {
      write(user, *chain, text, page);
      chain->flush(user.warnings.sink());
    }
    saved = std::max(saved, page + 1);
  }
}

auto ingesting(const Text& text, std::int64_t end = INT64_MAX) {
  return [=](World& world, User& user) { ingest(world, user, text, std::min(end, text.pages())); };
}

auto find(World& world, const Text& text) {
  return std::ranges::find_if(world.saved,
                              [&](const auto& entry) { return entry.second.text.input == text.input; });
}

// The log's input is free to go, but its pages are the longer log's from the moment that it does.
void release_log(World& world) { world.saved.erase(find(world, log())); }

// Of the five pages, the chat's and the last of the log make room for the book's.
void release_oldest(World& world) {
  find(world, chat())->second.pages = 0;
  find(world, longer_log())->second.pages = 2;
}

void evict(World& world, User& user) {
  user.limits.cap = overhead_bytes(16) + 3 * kSectorBytes + 4 * kSlotBytes + kSectorBytes / 2;
  ingest(world, user, book(), 1);
}

void damage_book(World& world) {
  const Files files = world.disk.files();
  const std::string segment = holder_of(files, book().body(0));
  world.disk.overwrite(segment, files.at(segment).substr(0, kPageHeaderBytes) + std::string(kBodyBytes, '?'));
  find(world, book())->second.pages = 0;
  world.damaged = true;
}

void repair(World& world, User& user) {
  ingest(world, user, book(), 1);
  world.damaged = false;
}

void ruin_catalogue(World& world) {
  world.disk.overwrite(std::filesystem::path(kPath) / kCatalogueFolder / "CURRENT", "ruin");
  world.may_rebuild = true;
}

// One loses the end of a segment, and the other a whole one.
Step removal() {
  const auto ids = std::make_shared<std::vector<ContextId>>();
  const auto prepare = [ids](World& world) {
    for (const Text& text : {longer_log(), book()})
      ids->push_back(world.saved.extract(find(world, text)).key());
    world.may_rebuild = world.rebuilt = false;
  };
  const auto run = [ids](World& world, User& user) {
    user.store.remove(*ids);
    world.removed[ids->at(0)] = {"log.txt", log().token_bytes(1), log().body(1)};
    world.removed[ids->at(1)] = {"book.txt", book().token_bytes(0), book().body(0)};
  };
  return {"remove", prepare, run};
}

// A conversation gains a page, which is then taken back.
void converse(World& world, User& user) {
  constexpr ContextId kId = 99;
  const Text start = document("talk", 1).growing(kId);
  const Text mistake = start.fork("mistake", 1, 1).growing(kId);
  const Text end = start.fork("end", 1, 1).growing(kId);
  world.saved.erase(kId);
  const auto chain = user.open(start);
  if (!chain->found(0)) write(user, *chain, start, 0);
  user.grow(*chain, mistake, 1);
  write(user, *chain, mistake, 1);
  user.grow(*chain, end, 1);  // It saves the pages that were waiting.
  world.saved[kId] = {end, 1};
  EXPECT_EQ(holder_of(world.disk.files(), mistake.token_bytes(1)), "");
}

void check_inputs(const World& world, const User& user) {
  std::map<ContextId, std::int64_t> listed;
  for (const StoredContext& context : user.store.list()) {
    if (!context.input.parts.empty()) user.store.read(context.id);
    EXPECT_TRUE(context.readable && context.lost_records == 0) << "an input is torn";
    listed[context.id] = context.stored_pages;
  }
  for (const auto& [id, saved] : world.saved) {
    ASSERT_TRUE(listed.contains(id)) << saved.text.input.parts[0].file << " is gone";
    EXPECT_GE(listed[id], saved.pages) << saved.text.input.parts[0].file;
    EXPECT_TRUE(saved.text.growth || user.store.read(id) == saved.text.input);
  }
  for (const auto& [id, traces] : world.removed) {
    EXPECT_FALSE(listed.contains(id)) << traces[0] << " is back";
    for (const std::string& trace : traces) EXPECT_EQ(holder_of(world.disk.files(), trace), "") << traces[0];
  }
}

// A page that the catalogue names must be whole, and one that was saved must have its own body.
void check_pages(const World& world, const User& user, const Inventory& inventory, bool rebuilt) {
  for (const auto& [key, page] : inventory.pages) {
    if (page.damaged || rebuilt || world.damaged) continue;
    EXPECT_TRUE(verify_page(File(user.folder, page.place.segment.name(), O_RDONLY), page.place, key));
  }
  for (const auto& [id, saved] : world.saved) {
    for (std::int64_t page = 0; page < saved.pages; ++page) {
      const Place& place = inventory.pages.at(inventory.contexts.at(id).keys[page]).place;
      std::string body(kBodyBytes, '\0');
      File(user.folder, place.segment.name(), O_RDONLY)
          .read(std::as_writable_bytes(std::span(body)), place.offset() + kPageHeaderBytes);
      EXPECT_TRUE(body == saved.text.body(page)) << saved.text.input.parts[0].file << ", page " << page;
    }
  }
}

}  // namespace

const std::vector<Step>& steps() {
  static const std::vector<Step> all = {
      {"create", nullptr, ingesting(log(), 1)},
      {"save", nullptr, ingesting(chat())},
      {"resume", nullptr, ingesting(log())},
      {"append", release_log, ingesting(longer_log())},
      {"fork", nullptr, ingesting(copy())},
      {"evict", release_oldest, evict},
      {"verify", damage_book, [](World&, User& user) { user.store.verify([](auto...) {}); }},
      {"repair", nullptr, repair},
      {"rebuild", ruin_catalogue, ingesting(copy())},
      removal(),
      {"converse", nullptr, converse},
  };
  return all;
}

const World& world_before(std::size_t step) {
  static std::deque<World> worlds(1);
  while (worlds.size() <= step) {
    World& world = worlds.emplace_back(worlds.back());
    EXPECT_FALSE(attempt(world, steps()[worlds.size() - 2]).failed);
    if (const auto& prepare = steps()[worlds.size() - 1].prepare) prepare(world);
  }
  return worlds[step];
}

Outcome attempt(World& world, const Step& step, const SimulatedDisk::Fault& fault) {
  User user(kPath, world.disk);
  Outcome outcome;
  world.disk.arm(fault);
  try {
    step.run(world, user);
  } catch (const StoreError& error) {
    outcome.failed = true;
    EXPECT_GE(fault.at, 0) << error.what();
    EXPECT_NE(std::string_view(error.what()).find(kPath), std::string::npos) << error.what();
    EXPECT_EQ(error.disk_full(), fault.error == ENOSPC) << error.what();
  }
  outcome.operations = world.disk.operations();
  outcome.history = world.disk.history();
  world.disk.arm({});
  world.rebuilt |= user.warnings.about("catalogue") > 0;
  EXPECT_TRUE(!world.rebuilt || world.may_rebuild) << "the catalogue was ruined";
  EXPECT_EQ(user.warnings.about("longreach.store"), 0);
  return outcome;
}

bool check_promises(const World& world) {
  SimulatedDisk disk = world.disk;
  User user(kPath, disk);
  check_inputs(world, user);
  const bool rebuilt = user.warnings.about("catalogue") > 0;
  EXPECT_TRUE(!rebuilt || world.may_rebuild) << "the catalogue was ruined";
  EXPECT_EQ(user.warnings.about(""), rebuilt ? 1 : 0);
  if (testing::Test::HasFailure() || list_contexts(user.folder).empty()) return rebuilt;
  transact(user.folder, user.warnings.sink(), [&](const Transaction& transaction) {
    check_pages(world, user, Inventory(user.folder, Ledger(user.folder, transaction.catalogue)),
                rebuilt || world.rebuilt);
  });
  return rebuilt;
}

std::int64_t stride() {
  const char* text = std::getenv("LONGREACH_TEST_STRIDE");
  return text == nullptr ? 1 : std::max(1, std::stoi(text));
}

}  // namespace longreach::test
