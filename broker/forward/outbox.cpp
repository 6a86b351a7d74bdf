#include "broker/forward/outbox.hpp"

#include <algorithm>

namespace blaster {

Outbox::Outbox(NodeContext& node) : node_{node} { recover(); }

void Outbox::recover() {
  struct Found {
    DomainId domain;
    std::size_t count = 0;
  };
  std::map<std::uint64_t, Found> found;
  const auto name_bytes = OutboxStream::key_prefix(0).size();
  node_.local->journal().scan(starting_with("o"),
                              [&](std::string_view key, std::string_view value) {
                                auto write = decode_message(value);
                                auto& stream = found[number_of(key.substr(0, name_bytes))];
                                stream.domain = {write.envelope->domain, write.envelope->partition};
                                ++stream.count;
                                if (!write.envelope->dirty_at.empty()) quieten_repeat(write);
                                return true;
                              });
  for (const auto& [id, stream] : found) {
    const bool by_content = id != stream_id(stream.domain, nullptr);
    streams_[id] = std::make_unique<OutboxStream>(node_, id, stream.domain, by_content, bytes_);
    streams_[id]->recover(stream.count);
  }
}

// A wiped or restored store has another identity, so its streams are new to the masters.
std::uint64_t Outbox::stream_id(const DomainId& domain, const Upstream* by_content) const {
  auto name = domain_prefix(domain);
  if (by_content != nullptr) name += join_names(by_content->hop().nodes, "/");
  return stable_hash(name, node_.local->journal().disk().identity()) | 1;
}

Result<OutboxStream*> Outbox::stream_for(const Envelope& envelope, const Upstream& upstream) {
  OutboxStream* none = nullptr;
  if (upstream.fixed() && (streams_.empty() || upstream.hop().by_content)) return none;
  const DomainId domain{envelope.domain, envelope.partition};
  const bool by_content = upstream.hop().by_content;
  const auto id = stream_id(domain, by_content ? &upstream : nullptr);
  const auto found = streams_.find(id);
  // A domain that has just become this node's own gets what was waiting for it first.
  if (upstream.fixed() && (found == streams_.end() || found->second->size() == 0)) return none;
  if (found != streams_.end()) return found->second.get();
  if (auto fault = check_capacity(domain.name)) return *fault;
  return (streams_[id] = std::make_unique<OutboxStream>(node_, id, domain, by_content, bytes_))
      .get();
}

// What the settings name always has room, and mistyped nodes take none from domains.
Fault Outbox::check_capacity(const std::string& domain) const {
  const auto node = node_of_domain(domain);
  const auto limit = node_.config.limits.domains;
  if (streams_.size() < limit || node_.names_domain(domain)) return std::nullopt;
  if (node && node_.links->find(*node) != nullptr) return std::nullopt;
  const auto alike = std::count_if(streams_.begin(), streams_.end(), [&](const auto& entry) {
    return node_of_domain(entry.second->domain().name).has_value() == node.has_value();
  });
  if (static_cast<std::size_t>(alike) < limit) return std::nullopt;
  return Error{Code::full, "this node forwards to " + std::to_string(alike) +
                               (node ? " nodes" : " domains") +
                               "; use one of those, or raise limits/domains"};
}

bool Outbox::is_cut_off(const std::string& domain, std::uint32_t partition) const {
  const auto& upstream = node_.upstreams->to(domain, partition);
  if (upstream.master_domains() == nullptr && upstream.link() == nullptr) return true;
  const auto found = streams_.find(stream_id({domain, partition}, nullptr));
  return found != streams_.end() && found->second->cut_off();
}

bool Outbox::quieten_repeat(Message& write) {
  if (write.dedupe.empty()) return false;
  auto mid = mid_of(write);
  const auto [first, added] = dirty_mids_.try_emplace(mid, write.write_id);
  // At a relay the same write can come again, which the dirty logs know by its number.
  if (!added && write.write_id.stream != 0 && first->second == write.write_id) return false;
  if (!added) {
    auto quiet = *write.envelope;
    quiet.dirty_at.pop_back();
    write.envelope = std::make_shared<const Envelope>(std::move(quiet));
    return true;
  }
  dirty_order_.push_back(std::move(mid));
  for (; dirty_order_.size() > node_.config.limits.dedupe_keys; dirty_order_.pop_front()) {
    dirty_mids_.erase(dirty_order_.front());
  }
  return false;
}

void Outbox::reloaded() {
  for (const auto& [id, stream] : streams_) stream->reroute();
}

void Outbox::store_all() {
  for (const auto& [id, stream] : streams_) stream->store_all();
}

bool Outbox::flowing() const {
  return std::any_of(streams_.begin(), streams_.end(), [](const auto& entry) {
    return entry.second->size() > 0 && !entry.second->cut_off();
  });
}

std::int64_t Outbox::queued_for(std::string_view peer) const {
  std::size_t total = 0;
  for (const auto& [id, stream] : streams_) {
    if (stream->upstream() != nullptr && stream->upstream()->via() == peer) total += stream->size();
  }
  return static_cast<std::int64_t>(total);
}

}  // namespace blaster
