#include "tools/serve/completions.h"

#include <fmt/core.h>

#include <random>

#include "tools/quantity.h"

namespace longreach::tools {

void Completions::answer(InHand& in_hand, Endpoint endpoint) const {
  Submission submission =
      in_hand.attend([&] { return submit(in_hand, parse(in_hand, endpoint, in_hand.take_body())); });
  Reply reply(service, std::move(submission.reply), std::move(submission.origins), models.name(),
              std::bind_front(&Exchange::write, &in_hand.exchange));
  relay(in_hand, submission.ticket, reply);
}

ApiRequest Completions::parse(InHand& in_hand, Endpoint endpoint, std::string body) const {
  RequestDefaults defaults{command.sampling, service.usual_reread(), service.tool_form(), &service.model()};
  defaults.sampling.temperature =
      command.temperature.value_or(service.temperature().value_or(command.sampling.temperature));
  defaults.sampling.seed = std::random_device()();
  const std::unique_lock turn = in_hand.parsing_turn();
  ApiRequest request = parse_request(endpoint, std::exchange(body, {}), defaults);
  models.require(request.model);
  if (request.needs_tools && !service.takes_tools())
    throw ApiError(400, "This model's chat template has no tools. Leave them out, or serve another model.",
                   "unsupported_parameter", "tools");
  return request;
}

Submission Completions::submit(InHand& in_hand, ApiRequest request) const {
  std::vector<DocumentOrigin> origins = attacher.attach(request, in_hand);
  const std::unique_lock turn = in_hand.tokenizing_turn();
  return {service.submit(std::move(request.requests)), std::move(request.reply), std::move(origins)};
}

// The engine waits for no client, so all that it has made and the client has not taken counts in the lease.
void Completions::relay(InHand& in_hand, Ticket& ticket, ReplyWriter& reply) const {
  Exchange& exchange = in_hand.exchange;
  std::int64_t collected_bytes = 0;  // Of updates between the ticket and the reply.
  const auto account = [&] {
    in_hand.lease.set_slow(exchange.connection.slow());
    in_hand.lease.hold_output(ticket.held_bytes() + collected_bytes + reply.held_bytes());
  };
  const Connection::Watch watch(exchange.connection, account);

  if (exchange.streams) exchange.flush();
  for (bool begun = false; !ticket.done(); account()) {
    std::vector<Update> updates = ticket.wait(kPatience);
    if (!updates.empty() && !std::exchange(begun, true)) metrics.count_first_token(exchange.age.seconds());
    collected_bytes = static_cast<std::int64_t>(updates.capacity() * sizeof(Update));
    for (const Update& update : updates) collected_bytes += update.heap_bytes();
    for (Update& update : updates) {
      collected_bytes -= update.heap_bytes();
      reply.add(std::move(update));
    }
    exchange.unsent.empty() ? exchange.keep_alive(command.keep_alive_seconds) : exchange.flush();
    collected_bytes = 0;
  }
  const Usage usage = ticket.usage();
  exchange.remark =
      fmt::format("{} tokens of prompt, {} cached, {} generated", format_count(usage.prompt_tokens),
                  format_count(usage.cached_tokens), format_count(usage.generated_tokens));
  reply.finish(usage);
  exchange.finish(true);
}

}  // namespace longreach::tools
