#include "broker/forward/outbox.hpp"

#include "broker/log/stored_slice.hpp"

namespace blaster {
namespace {

Slice without_dirty_mark(Slice writes) {
  auto envelope = *writes.envelope;
  envelope.dirty_at.pop_back();
  writes.envelope = std::make_shared<const Envelope>(std::move(envelope));
  return writes;
}

}  // namespace

void Outbox::recover() {
  std::map<std::uint64_t, std::uint64_t> retired;  // By the id of a stream's rows.
  const auto name_bytes = OutboxStream::key_prefix(0).size();
  const KeyRange rows{OutboxStream::key_prefix(1), starting_with("o").to};
  OutboxStream::scan_rows(node_, rows, [&](auto key, std::string_view row) {
    const auto id = number_of(key.substr(0, name_bytes));
    if (row.empty()) {
      retired[id] = number_of(key);
      return true;
    }
    auto writes = from_stored(row);
    writes.drop_through(WriteId{writes.write_id.stream, retired[id]});
    if (writes.empty()) return true;
    const DomainId domain{writes.envelope->domain, writes.envelope->partition};
    const auto destination = Destination::of_rows(id);
    open(destination, domain, destination != destination_id(domain, nullptr))
        .stream_with_rows(id)
        .recover_row(writes);
    if (writes.envelope->has_mid) recall_dirty(std::move(writes));
    return true;
  });
  for_each_stream(*this, [](OutboxStream& stream) { stream.finish_recovery(); });
}

// Remembers of stored writes what take_dirty() did.
void Outbox::recall_dirty(Slice writes) {
  for (; !writes.empty(); writes.drop(1)) {
    const auto write = writes.front();
    if (!conditional_.holds_back(write) && DirtyWrites::is_dirty(writes)) is_repeat(write);
  }
}

std::uint64_t Outbox::destination_id(const DomainId& domain, const Upstream* by_content) const {
  auto name = domain_prefix(domain);
  if (by_content != nullptr) name += join_names(by_content->hop().nodes, "/");
  return Destination::of_rows(stable_hash(name, node_.local->journal().disk().identity()));
}

Destination& Outbox::open(std::uint64_t id, DomainId domain, bool by_content) {
  return destinations_
      .try_emplace(id, node_, id, StreamGroup{std::move(domain), by_content, bytes_, era_})
      .first->second;
}

Result<Destination*> Outbox::destination_for(const Envelope& envelope, const Upstream& upstream) {
  Destination* none = nullptr;
  if (upstream.fixed() && (destinations_.empty() || upstream.hop().by_content)) return none;
  const DomainId domain{envelope.domain, envelope.partition};
  const bool by_content = upstream.hop().by_content;
  const auto id = destination_id(domain, by_content ? &upstream : nullptr);
  auto* found = find_or_null(destinations_, id);
  // A domain that has just become this node's own gets what was waiting for it first.
  if (upstream.fixed() && (found == nullptr || !found->any(&OutboxStream::unsettled))) return none;
  if (found != nullptr) return found;
  if (auto fault = make_room_for(domain.name)) return *fault;
  return &open(id, domain, by_content);
}

// What the settings name always has room, and mistyped nodes take none from domains.
Fault Outbox::make_room_for(const std::string& domain) {
  const auto node = node_of_domain(domain);
  const auto limit = node_.config.limits.domains;
  if (destinations_.size() < limit || node_.names_domain(domain)) return std::nullopt;
  if (node && node_.links->find(*node) != nullptr) return std::nullopt;
  node_.loop.spend(destinations_.size());
  std::vector<std::uint64_t> alike;
  for (const auto& [id, destination] : destinations_) {
    const bool to_node = node_of_domain(destination.domain().name).has_value();
    if (to_node == node.has_value()) alike.push_back(id);
  }
  if (alike.size() < limit || reclaim(alike)) return std::nullopt;
  return Error{Code::full, "writes wait at this node for " + std::to_string(alike.size()) +
                               (node ? " nodes" : " domains") +
                               "; let some cross, discard a backlog, or raise limits/domains"};
}

// Several go at once, so that the search is seldom repeated. Returns whether any could.
bool Outbox::reclaim(std::vector<std::uint64_t> ids) {
  const auto wanted = ids.size() / 16 + 1;
  std::erase_if(ids, [this](auto id) { return destinations_.at(id).any(&OutboxStream::in_use); });
  if (ids.empty()) return false;
  const auto end = ids.begin() + static_cast<std::ptrdiff_t>(std::min(wanted, ids.size()));
  std::ranges::partial_sort(ids, end, {}, [this](auto id) {
    return std::pair{destinations_.at(id).used_at(), id};
  });
  std::for_each(ids.begin(), end, [this](auto id) { destinations_.erase(id); });
  ++era_;
  ++node_.generation;
  return true;
}

bool Outbox::is_cut_off(const std::string& domain, std::uint32_t partition) const {
  const auto& upstream = node_.upstreams->to(domain, partition);
  if (upstream.down()) return true;
  const auto* found = find_or_null(destinations_, destination_id({domain, partition}, nullptr));
  return found != nullptr && found->any(&OutboxStream::cut_off);
}

Slice Outbox::take_dirty(Slice& writes) {
  const auto waits = [this](const Message& write) { return conditional_.holds_back(write); };
  if (waits(writes.front())) return without_dirty_mark(writes.take_while(waits));
  if (is_repeat(writes.front())) return without_dirty_mark(writes.take(1));
  return writes.take_while([&](const Message& next) { return !waits(next) && !is_repeat(next); });
}

// Remembers one that is not.
bool Outbox::is_repeat(const Message& write) {
  if (write.dedupe.empty()) return false;
  auto mid = mid_of(write);
  const auto [first, added] = dirty_mids_.try_emplace(mid, write.write_id);
  // At a relay the same write can come again, which the dirty logs know by its number.
  if (!added) return write.write_id.stream == 0 || first->second != write.write_id;
  dirty_order_.push_back(std::move(mid));
  for (; dirty_order_.size() > node_.config.limits.dedupe_keys; dirty_order_.pop_front()) {
    dirty_mids_.erase(dirty_order_.front());
  }
  return false;
}

std::int64_t Outbox::discard(const std::string& domain, const Error& reason) {
  std::size_t total = 0;
  for_each_stream(*this, [&](OutboxStream& stream) {
    if (stream.domain().name == domain) total += stream.discard(reason);
  });
  return static_cast<std::int64_t>(total);
}

std::vector<OutboxStatus> Outbox::backlogs() const {
  std::map<std::pair<std::string, std::string>, OutboxStatus> found;
  for_each_stream(*this, [&](const OutboxStream& stream) {
    const auto& domain = stream.domain().name;
    const auto via = stream.upstream() == nullptr ? "" : stream.upstream()->via();
    stream.report(found.try_emplace({domain, via}, OutboxStatus{domain, via}).first->second);
  });
  std::vector<OutboxStatus> backlogs;
  for (auto& [key, backlog] : found) {
    if (backlog.queued > 0) backlogs.push_back(std::move(backlog));
  }
  return backlogs;
}

std::int64_t Outbox::queued_for(std::string_view peer) const {
  std::size_t total = 0;
  for_each_stream(*this, [&](const OutboxStream& stream) {
    if (stream.upstream() != nullptr && stream.upstream()->via() == peer) total += stream.size();
  });
  return static_cast<std::int64_t>(total);
}

}  // namespace blaster
