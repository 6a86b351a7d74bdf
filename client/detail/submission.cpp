#include "client/detail/submission.hpp"

#include <boost/container_hash/hash.hpp>

#include "client/wire/write.hpp"

namespace blaster::client::detail {
namespace {

enum class Target { topic, inbox, queue, registry };

std::size_t hash_of_domain(const Domain& domain) {
  return domain && !domain->empty() ? std::hash<std::string_view>{}(*domain) : 0;
}

std::size_t ordering_key(const Domain& domain, Target target, std::string_view name) {
  const std::hash<std::string_view> hash;
  auto key = hash(name) + static_cast<std::size_t>(target);
  boost::hash_combine(key, hash_of_domain(domain));
  return key * 2 + 1;
}

std::size_t ordering_key(const Request& request) {
  const auto& domain = request.domain;
  if (!is_write(request.op) && !is_unrepeatable(request.op)) return 0;
  if (request.op == Op::request || request.op == Op::reply || request.op == Op::fail) return 0;
  if (!request.to.empty()) return ordering_key(domain, Target::inbox, request.to);
  if (!request.queue.empty()) return ordering_key(domain, Target::queue, request.queue);
  if (!request.registry.empty()) return ordering_key(domain, Target::registry, request.registry);
  return ordering_key(domain, Target::topic, request.topic);
}

}  // namespace

bool is_unrepeatable(Op op) {
  return op == Op::erase || op == Op::remove || op == Op::modify || op == Op::cancel ||
         op == Op::retry || op == Op::register_ids || op == Op::unregister_ids ||
         op == Op::request || op == Op::reply || op == Op::purge || op == Op::unschedule ||
         op == Op::disconnect || op == Op::unsubscribe || op == Op::fail;
}

Submission submission_of(const Request& request, Answered answered) {
  return {.op = request.op,
          .needs_dedupe = is_write(request.op) && request.dedupe.empty(),
          .ordering_key = ordering_key(request),
          .domain_hash = hash_of_domain(request.domain),
          .payload_bytes = request.data ? request.data->size() : 0,
          .wait = wait_of(request),
          .answered = std::move(answered)};
}

Submission submission_of(const UnconfirmedPublish& publish) {
  return {.op = Op::publish,
          .needs_dedupe = true,
          .unconfirmed = true,
          .ordering_key = ordering_key(publish.domain, Target::topic, publish.topic),
          .domain_hash = hash_of_domain(publish.domain),
          .payload_bytes = publish.data.size()};
}

}  // namespace blaster::client::detail
