#include "broker/gateway/xmlblaster/foreign/state.hpp"

#include "broker/gateway/xmlblaster/foreign_login.hpp"

namespace blaster::xmlblaster {
namespace {

// An outbox that is away for longer may repeat the writes that it had under way.
constexpr Millis kForeignStreamLife = std::chrono::days{90};
constexpr std::chrono::minutes kForeignTidyingPause{1};

// The first node that has records, from that key on; empty if there is none.
std::string next_stored_node(Journal& journal, std::string from) {
  auto range = starting_with(std::string{ForeignKeys::kAll});
  range.from = std::move(from);
  std::string node;
  const auto take = [&node](std::string_view key, std::string_view /*value*/) {
    key.remove_prefix(ForeignKeys::kAll.size());
    node = take_until(key, '\0');
    return false;
  };
  journal.scan_intact(range, take, [](std::string_view /*key*/) {});
  return node;
}

}  // namespace

RecentUpdates::RecentUpdates(Journal& journal, std::string key)
    : journal_{journal}, key_{std::move(key)} {
  const auto take = [this](std::string_view /*key*/, std::string_view value) {
    record_ = binary::decode<Record>(value);
    return true;
  };
  journal.scan_intact(starting_with(key_), take, [](std::string_view /*key*/) {});
}

bool RecentUpdates::add(const Message& update, std::int64_t nanos) {
  constexpr std::size_t kMaxFingerprints = 256;  // More than one `update` frame holds.
  const auto fingerprint =
      stable_hash(update.payload, stable_hash(update.topic, stable_hash(std::to_string(nanos))));
  auto& known = record_.fingerprints;
  if (holds(known, fingerprint)) return false;
  if (known.size() >= kMaxFingerprints) known.erase(known.begin());
  known.push_back(fingerprint);
  if (update.envelope->persistent && !std::exchange(saving_, true)) {
    journal_.before_commit(lifetime_.guard([this] {
      saving_ = false;
      journal_.put(key_, binary::encode(record_));
    }));
  }
  return true;
}

// Without its record, a subscription counts as new and a stream starts over.
ForeignState::ForeignState(SocketContext& context, const SocketPeer& peer)
    : context{context}, peer{peer}, journal{context.broker.journal()} {
  std::vector<std::string> dropped;
  const auto drop = [&dropped](std::string_view key) { dropped.emplace_back(key); };
  const auto take_subscription = [this](std::string_view key, std::string_view value) {
    subscriptions.emplace(key.substr(keys.subscriptions().size()),
                          binary::decode<ForeignSubscription>(value));
    return true;
  };
  const auto take_stream = [&](std::string_view key, std::string_view value) {
    auto stream = binary::decode<ForeignStream>(value);
    if (Millis{context.loop.wall_millis() - stream.stored_millis} > kForeignStreamLife) {
      drop(key);
    } else {
      streams.emplace(blaster::number_of(key), std::move(stream));
    }
    return true;
  };
  journal.scan_intact(starting_with(keys.subscriptions()), take_subscription, drop);
  journal.scan_intact(starting_with(keys.streams()), take_stream, drop);
  for (auto& key : dropped) journal.erase(std::move(key));
}

void ForeignState::save_subscription(const std::string& key) {
  const auto* subscription = find_or_null(subscriptions, key);
  if (subscription == nullptr) return journal.erase(keys.subscriptions() + key);
  journal.put(keys.subscriptions() + key, binary::encode(*subscription));
}

void ForeignState::save_stream(std::uint64_t id) {
  auto* stream = find_or_null(streams, id);
  if (stream == nullptr) return journal.erase(numbered(keys.streams(), id));
  stream->stored_millis = context.loop.wall_millis();
  journal.put(numbered(keys.streams(), id), binary::encode(*stream));
}

void ForeignState::add_to_log(Slice entry, std::int64_t nanos) {
  if (nanos != 0 && !recent.add(entry.front(), nanos)) return;
  log.append(std::move(entry), [this, nanos](const Slice& shown) {
    if (on_entry) on_entry(shown, nanos);
  });
}

ForeignNodes::ForeignNodes(SocketContext& context) : context_{context} {
  tidying_.after(kForeignTidyingPause);
}

std::shared_ptr<ForeignState> ForeignNodes::find(const std::string& id) {
  const auto* peer = context_.peer(id);
  if (peer == nullptr) return nullptr;
  auto& state = states_[id];
  if (!state) state = std::make_shared<ForeignState>(context_, *peer);
  state->peer = *peer;
  return state;
}

// It has left the settings, or a Blaster node has taken its place.
bool ForeignNodes::is_gone(const std::string& id) const {
  const auto* state = find_or_null(states_, id);
  if (state != nullptr && state->use_count() > 1) return false;
  return context_.peer(id) == nullptr || context_.broker.has_link_to(id);
}

void ForeignNodes::drop_gone() {
  auto& journal = context_.broker.journal();
  for (auto id = next_stored_node(journal, std::string{ForeignKeys::kAll}); !id.empty();) {
    const auto records = starting_with(ForeignKeys{id}.all());
    if (is_gone(id)) {
      states_.erase(id);
      journal.clear(records);
    }
    id = next_stored_node(journal, records.to);
  }
  tidying_.after(kForeignTidyingPause);
}

}  // namespace blaster::xmlblaster
