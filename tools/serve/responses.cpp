#include "tools/serve/responses.h"

#include <map>
#include <set>

#include "engine/error.h"
#include "tools/serve/body_fields.h"
#include "tools/serve/paging.h"
#include "tools/serve/response_items.h"
#include "tools/serve/response_reply.h"
#include "tools/serve/response_request.h"

namespace longreach::tools {
namespace {

constexpr Paging kItemPaging{20, 100};

ApiError no_response(const std::string& id, const char* code = "response_not_found",
                     std::optional<std::string> field = {}) {
  return {404,
          fmt::format("There is no response '{}': it was not stored, or has been deleted or has expired.{}",
                      brief(id), field ? " Send the whole conversation as input." : ""),
          code, std::move(field)};
}

// The stored responses that one request draws on. They count as part of its body.
class History {
 public:
  History(ResponseStore& store, InHand& in_hand, std::string salt)
      : store_(store), in_hand_(in_hand), salt_(std::move(salt)) {}

  // The items of a response and of all before it, in order.
  void add_chain(const std::string& last, MessageList& messages) try {
    std::vector<JsonValue> backwards;
    for (JsonValue id = last; id.is_string();) {
      StoredResponse stored = load(id.get<std::string>(), "previous_response_id");
      backwards.push_back(std::move(stored.response["output"]));
      backwards.push_back(std::move(stored.input));
      id = std::move(stored.response["previous_response_id"]);
    }
    for (; !backwards.empty(); backwards.pop_back()) {
      for (JsonValue& item : backwards.back()) messages.add(std::move(item));
    }
  } catch (const std::invalid_argument& error) {
    throw invalid_field("previous_response_id", error.what());
  }

  JsonValue find_item(const std::string& id) {
    if (const std::string response = response_of_item(id); loaded_.insert(response).second) {
      StoredResponse stored = load(response, "input");
      for (JsonValue* items : {&stored.input, &stored.response["output"]}) {
        for (JsonValue& item : *items) items_.try_emplace(item["id"].get<std::string>(), std::move(item));
      }
    }
    const auto item = items_.find(id);
    expect(item != items_.end(), "the id of a stored item", id);
    in_hand_.add_bytes(std::ssize(item->second.dump()));
    return item->second;
  }

 private:
  // Under another salt, its text would be cached where the clients of that one could find it.
  StoredResponse load(const std::string& id, const char* field) {
    std::optional<StoredResponse> stored =
        store_.get(id, ResponseStore::Fields::kLinks, std::bind_front(&InHand::add_bytes, &in_hand_));
    if (!stored) throw no_response(id, "previous_response_not_found", field);
    if (!stored->seal.empty() && stored->seal != seal_of(id, salt_))
      throw invalid_field("cache_salt", fmt::format("expected the one with which '{}' was made", id));
    return std::move(*stored);
  }

  ResponseStore& store_;
  InHand& in_hand_;
  std::string salt_;
  std::set<std::string> loaded_;
  std::map<std::string, JsonValue> items_;
};

// Its input is completed on the way.
JsonValue messages_of(ResponseRequest& request, const std::string& id, History history) {
  MessageList messages;
  if (request.instructions) messages.add_system(std::move(*request.instructions));
  if (request.previous) history.add_chain(*request.previous, messages);
  std::set<std::string> ids;
  for (std::size_t index = 0; index < request.input.size(); ++index) {
    try {
      JsonValue& item = request.input[index];
      const JsonValue* type = find_member(item, "type");
      if (type != nullptr ? *type == "item_reference" : !item.contains("role") && item.contains("id"))
        item = history.find_item(take_string(member(item, "id")));
      // Some clients give all items one id. A list in pages needs them to differ, or it never ends.
      if (const JsonValue* own = find_member(item, "id"); own != nullptr && !ids.insert(own->dump()).second)
        item.erase("id");
      complete_item(item, id, index);
      messages.add(item);
    } catch (const std::invalid_argument& error) {
      throw invalid_field("input", fmt::format("at index {}, {}", index, error.what()));
    }
  }
  return messages.take();
}

// It must not keep what deleting a file is to remove.
JsonValue without_quotes_of_files(JsonValue response) {
  if (JsonValue* sources = find_member(response, "sources")) {
    for (JsonValue& source : *sources) {
      if (find_member(source, "file_id") != nullptr) source["text"] = nullptr;
    }
  }
  return response;
}

StoredResponse require_stored(ResponseStore& store, InHand& in_hand, const std::string& id) {
  std::optional<StoredResponse> stored = store.get(
      id, ResponseStore::Fields::kAll, std::bind_front(&MemoryBudget::Lease::add_body, &in_hand.lease));
  if (!stored) throw no_response(id);
  return std::move(*stored);
}

}  // namespace

void ResponseRoutes::create(InHand& in_hand) const {
  in_hand.exchange.sequence_number = 0;
  const std::string id = ResponseStore::make_id();
  ResponseRequest request;
  Submission submission = in_hand.attend([&] {
    std::unique_lock turn = in_hand.parsing_turn();
    request = parse_response_request(in_hand.take_body());
    request.chat["messages"] = messages_of(request, id, {store, in_hand, request.salt});
    std::string chat = std::exchange(request.chat, {}).dump();
    turn = {};
    try {
      return completions.submit(in_hand, completions.parse(in_hand, Endpoint::kChat, std::move(chat)));
    } catch (const ClientGone&) {
      throw;
    } catch (const std::exception&) {
      throw in_response_terms(current_error());
    }
  });
  // The answer is worth more than its record.
  const auto keep = [&](JsonValue& response) {
    try {
      if (request.store)
        store.put(id,
                  {without_quotes_of_files(response), std::move(request.input), seal_of(id, request.salt)});
    } catch (const StoreError& error) {
      const std::string warning = fmt::format("the response was not stored: {}", error.what());
      warn(warning);
      response["store"] = false;
      response["warnings"].push_back(warning);
    }
  };
  JsonValue head{{"id", id}, {"model", completions.models.name()}};
  head.update(std::exchange(request.settings, {}));
  ResponseReply reply(completions.service.model(), in_hand.exchange, std::move(submission.reply),
                      std::move(submission.origins), std::move(head), keep);
  completions.relay(in_hand, submission.ticket, reply);
}

void ResponseRoutes::retrieve(InHand& in_hand, const std::string& id) const {
  if (in_hand.exchange.head.parameter("stream").value_or("false") != "false")
    throw unsupported_field("stream");
  const std::string body = dump_json(require_stored(store, in_hand, id).response);
  in_hand.send(std::ssize(body), [&](const Sink& sink) { sink(body); });
}

void ResponseRoutes::list_input(InHand& in_hand, const std::string& id) const {
  std::vector<Listed> items;
  for (const JsonValue input = require_stored(store, in_hand, id).input; const JsonValue& item : input)
    items.push_back({item["id"].get<std::string>(), Json::literal(dump_json(item))});
  const Json page = page_of(std::move(items), in_hand.exchange.head, kItemPaging);
  in_hand.send(0, [&](const Sink& sink) { sink(page.text()); });
}

void ResponseRoutes::remove(Exchange& exchange, const std::string& id) const {
  if (!store.remove(id)) throw no_response(id);
  exchange.respond(kJsonType, Json::object({{"id", id}, {"object", "response"}, {"deleted", true}}).line());
}

}  // namespace longreach::tools
