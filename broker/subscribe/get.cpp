#include "broker/subscribe/get.hpp"

#include <absl/strings/escaping.h>

#include "broker/routing/message_ages.hpp"
#include "broker/subscribe/log_fetch.hpp"

namespace blaster {
namespace {

constexpr std::int64_t kDefaultPageItems = 1000;
constexpr Millis kGetTimeout{6'500};

std::string page_token(const ValuePlace& place) {
  return absl::WebSafeBase64Escape(binary::encode(place));
}

bool is_whole(const Interest& interest) {
  const auto complete = [](auto& one) { return one.second->complete(); };
  return interest.has_values() && std::ranges::all_of(interest.mirrors(), complete);
}

}  // namespace

std::optional<ValuePlace> place_of_token(const std::string& token) try {
  std::string bytes;
  if (!absl::WebSafeBase64Unescape(token, &bytes)) return std::nullopt;
  auto place = binary::decode<ValuePlace>(bytes);
  return binary::encode(place) == bytes ? std::optional{place} : std::nullopt;
} catch (const binary::Malformed&) {
  return std::nullopt;
}

void Reads::serve(Call&& call, const std::string& login, Responder respond) {
  if (call.request.op == Op::read_log) {
    fetches_.emplace_back(std::move(call), std::move(respond));
    return fetch_timer_.in_turn();
  }
  const auto id = ++last_id_;
  gets_.try_emplace(id, node_, login, std::move(respond), [this, id] { gets_.erase(id); })
      .first->second.start(std::move(call));
}

void Reads::serve_fetches() {
  constexpr std::size_t kLeastFetchSteps = 64;
  for (; !fetches_.empty() && node_.loop.has_time(); node_.loop.spend(kLeastFetchSteps)) {
    auto [call, respond] = std::move(fetches_.front());
    fetches_.pop_front();
    if (!respond.abandoned()) serve_log_fetch(node_, std::move(call), respond);
  }
  if (!fetches_.empty()) fetch_timer_.in_turn();
}

// A call has a deadline of its own, which allows for a slow line.
void Get::time_out() {
  if (asked_ > 0) return deadline_timer_.after(kGetTimeout);
  finish(refusal({Code::unavailable,
                  "the values could not be read in time; try again, or select fewer topics"}));
}

void Get::start(Call&& call) {
  call_ = std::move(call);
  if (auto fault = prepare()) return finish(refusal(*fault));
  const auto& request = call_.request;
  const bool plain = asks(request.options, &TopicOptions::skip_named_domains) && !request.domain &&
                     call_.route.empty();
  for (const auto& branch : node_.upstreams->branches({request.domain, call_.except, call_.only},
                                                      query_.selector.exact(), plain)) {
    if (branch.scope.domain && !shows(branch.scope, *branch.scope.domain)) continue;
    branch.upstream->master_domains() != nullptr ? read_master_domains(branch)
                                                 : read_elsewhere(branch);
  }
  --awaited_;
  if (!finished_) run();
  if (!finished_) deadline_timer_.after(kGetTimeout);
}

Fault Get::prepare() {
  const auto& request = call_.request;
  constexpr std::int64_t kMost = kMaxPageItems;
  if (auto fault = check_range("limit", request.limit, 1, kMost)) return fault;
  if (auto fault = check_range("history", request.history, 1, std::int64_t{1} << 53)) return fault;
  auto selector = Selector::compile(SelectorText::of(request));
  if (!selector) return selector.error();
  auto after = place_of_token(request.page);
  if (!after) return Error{Code::bad_request, "`page` is not valid; pass the `next` of a `get`"};
  if (const auto& domain = request.domain;
      domain && selector->within(readable(*domain)).matches_nothing()) {
    return node_.policy.refusal({login_, call_.caller.claims.get()}, Right::read, *domain,
                                request.topic);
  }
  query_ = {std::move(*selector), static_cast<std::size_t>(request.history.value_or(1)),
            static_cast<std::size_t>(request.limit.value_or(kDefaultPageItems)), std::move(*after),
            [this](const std::string& domain) { return readable(domain); }};
  return std::nullopt;
}

NameFilter Get::readable(const std::string& domain) const {
  auto names = node_.names({login_, call_.caller.claims.get()}, Right::read, domain);
  return call_.within ? names & call_.within->names_in(domain) : names;
}

void Get::read_master_domains(const Branch& branch) {
  const auto topic_logs = [this, branch](const std::string& from) -> const TopicLog* {
    auto& master_domains = *branch.upstream->master_domains();
    const auto& named = branch.scope.domain;
    const auto* log = master_domains.log_from(std::max(from, named.value_or("")));
    while (log != nullptr && !shows(branch.scope, log->domain())) {
      log =
          named ? nullptr : master_domains.log_from(ValuePlace::after_domain(log->domain()).domain);
    }
    return log;
  };
  if (branch.upstream->fixed()) return scans_.push_back({ValueScan{query_}, topic_logs});
  // A leader that has been replaced must not answer, so the group confirms it first.
  ++awaited_;
  group_domains_.push_back(branch.upstream->master_domains());
  branch.upstream->master_domains()->journal().after_commit(lifetime_.guard([this, topic_logs] {
    scans_.push_back({ValueScan{query_}, topic_logs});
    --awaited_;
    run_timer_.soon();
  }));
}

void Get::read_elsewhere(const Branch& branch) {
  const auto caches = caches_for(branch);
  const auto current = std::ranges::find_if(
      caches, [](auto& interest) { return interest->current() && is_whole(*interest); });
  const auto retracted = [this](auto& one) { return one.second->has_retraction(query_.selector); };
  if (current == caches.end() || query_.history > 1 ||
      std::ranges::any_of((*current)->mirrors(), retracted)) {
    return ask(branch, query_.after);
  }
  for (const auto& interest : caches) interest->overtake();
  read_cache(branch, *current);
}

void Get::read_cache(const Branch& branch, const std::shared_ptr<Interest>& interest) {
  read_dirty(branch, interest->dirty());
  const auto overlaid = [this, interest](const Message& value) {
    if (!interest->reachable() && node_.ages->has_expired(value)) return true;
    const auto& dirty = interest->dirty();
    const auto* found = find_or_null(dirty.values(), DirtyLog::name_of(value));
    return query_.history == 1 && found != nullptr && !dirty.is_decided(found->write_id) &&
           !node_.ages->has_expired(found->front());
  };
  for (const auto& [log, mirror] : interest->mirrors()) {
    if (!shows(branch.scope, mirror->domain())) continue;
    const auto topic_logs = [interest, log = log](const std::string& from) -> const TopicLog* {
      const auto found = interest->mirrors().find(log);
      const bool ahead = found != interest->mirrors().end() && found->second->domain() >= from;
      return ahead ? found->second.get() : nullptr;
    };
    scans_.push_back({ValueScan{query_, overlaid}, topic_logs});
  }
}

void Get::read_dirty(const Branch& branch, const DirtyLog& dirty) {
  auto& page = pages_.emplace_back();
  const auto& values = dirty.values();
  for (auto at = values.lower_bound({query_.after.domain, query_.after.topic});
       at != values.end() && !page.more; ++at) {
    const auto value = at->second.front();
    if (!shows(branch.scope, at->first.first) || !query_.selector.matches(value)) continue;
    if (dirty.is_decided(value.write_id) || !readable(at->first.first).admits(value.topic)) {
      continue;
    }
    if (node_.ages->has_expired(value)) continue;
    auto event = to_event(value, "");
    if (comes_before(query_.after, event)) page.add(std::move(event), query_.limit);
  }
}

void Get::ask(const Branch& branch, const ValuePlace& after) {
  auto call = call_;
  call.request.domain = branch.scope.domain;
  call.request.page = page_token(after);
  call.except = branch.scope.except;
  call.only = branch.scope.only;
  call.optional = call.optional || branch.by_content || !call_.request.domain;
  ++awaited_;
  ++asked_;
  const auto answered = [this, branch](Reply&& reply) {
    if (!finished_) take(branch, std::move(reply));
    --asked_;
    --awaited_;
    run_timer_.soon();
  };
  node_.calls->send(*branch.upstream, std::move(call), {lifetime_.watch(), answered});
}

void Get::take(const Branch& branch, Reply&& reply) {
  if (reply.error) return fall_back(branch, *reply.error);
  stale_ = stale_ || reply.stale.value_or(false);
  for (const auto& interest : caches_for(branch)) interest->overtake();
  ValuePage page{std::move(reply.messages).value_or(std::vector<Event>{})};
  if (page.values.empty()) return;
  page.more = reply.next.has_value();
  auto last = ValuePlace::of(page.values.back());
  if (!shows(branch.scope, last.domain)) last = ValuePlace::after_domain(last.domain);
  std::erase_if(page.values, [&](const Event& value) {
    return !in_scope(branch.scope, value.domain) || !readable(value.domain).admits(value.topic);
  });
  // The place that a page ends at is told to the client, so it must be one that the client may see.
  if (page.values.empty() && page.more) return ask(branch, last);
  pages_.push_back(std::move(page));
}

void Get::fall_back(const Branch& branch, const Error& error) {
  const bool essential = call_.request.domain && !branch.by_content;
  if (error.code != Code::unavailable) {
    if (essential || error.code == Code::bad_request) finish(refusal(error));
    return;
  }
  stale_ = true;
  std::shared_ptr<Interest> best;
  for (auto& interest : caches_for(branch)) {
    const bool knows_any = interest->proven() || !interest->dirty().values().empty();
    if (!knows_any || interest->overtaken() || interest->error()) continue;
    if (!best || (is_whole(*interest) && !is_whole(*best))) best = std::move(interest);
  }
  if (const auto stored = node_.interests->stored_within(*branch.upstream, branch.scope);
      !stored.empty() && !(best && is_whole(*best))) {
    for (const auto& interest : stored) read_cache(branch, interest);
    return;
  }
  if (best) return read_cache(branch, best);
  if (essential) finish(refusal(error));
}

void Get::carrier_lost(const void* carrier, const std::string& cause) {
  if (holds(group_domains_, carrier)) finish(refusal({Code::unavailable, cause + "; try again"}));
}

void Get::run() {
  if (finished_) return std::exchange(on_finished_, {})();
  if (respond_.abandoned()) return finish({});
  while (!scans_.empty() && node_.loop.has_time()) {
    auto& [scan, topic_logs] = scans_.front();
    if (!scan.step(topic_logs, node_.loop)) break;
    pages_.push_back(std::move(scan.page()));
    scans_.pop_front();
  }
  if (!scans_.empty()) return run_timer_.in_turn();
  if (awaited_ == 0) finish(merge());
}

Reply Get::merge() {
  std::vector<Event> all;
  std::optional<ValuePlace> reach;  // Beyond it, some source may have values that are not here.
  for (auto& page : pages_) {
    if (page.more && (!reach || comes_before(page.values.back(), *reach))) {
      reach = ValuePlace::of(page.values.back());
    }
    std::ranges::move(page.values, std::back_inserter(all));
  }
  if (pages_.size() > 1) {
    std::ranges::sort(all, [](auto& a, auto& b) { return comes_before(a, b); });
  }
  ValuePage merged;
  for (auto& value : all) {
    const bool repeat = !merged.values.empty() && !comes_before(merged.values.back(), value);
    if (repeat) continue;
    if ((reach && comes_before(*reach, value)) || !merged.add(std::move(value), query_.limit)) {
      break;
    }
  }
  Reply reply;
  if (merged.more || reach) reply.next = page_token(ValuePlace::of(merged.values.back()));
  if (stale_) reply.stale = true;
  reply.messages = std::move(merged.values);
  return reply;
}

// It is destroyed on a later turn, since this may be deep inside one of its own calls.
void Get::finish(Reply&& reply) {
  if (std::exchange(finished_, true)) return;
  deadline_timer_.cancel();
  run_timer_.soon();
  respond_(std::move(reply));
}

}  // namespace blaster
