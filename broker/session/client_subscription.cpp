#include "broker/session/client_subscription.hpp"

#include "broker/forward/writes.hpp"
#include "broker/log/retraction.hpp"
#include "broker/routing/calls.hpp"
#include "broker/routing/router.hpp"
#include "broker/session/requests/requests.hpp"

namespace blaster {

Result<Subscription::Options> ClientSubscription::options_of(const SubscribeContext& node,
                                                             const Request& request,
                                                             const Caller& caller) {
  if (auto fault = check_name("durable", request.durable)) return *fault;
  if (auto fault = check_duration("since", request.since, 0)) return *fault;
  if (request.after.size() > kMaxPageItems) {
    return Error{Code::too_large, "`after` has too many positions; give one for each log"};
  }
  for (const auto& position : request.after) {
    if (auto fault = require_name("log", position.log)) return *fault;
  }
  if (auto fault = GroupClient::check(request)) return *fault;
  const bool member = !request.group.empty();
  if (member && node.policy.is_visitor(caller)) {
    return Error{Code::forbidden, "a member of a group takes messages from others; log in first"};
  }
  const bool durable = !request.durable.empty();
  if (durable && !member && !request.domain) {
    return Error{Code::bad_request, "a durable subscription needs a `domain`; \"\" is the default"};
  }
  if (durable && node.policy.is_visitor(caller)) {
    return Error{Code::forbidden, "a durable subscription belongs to a user; log in first"};
  }
  auto selector = Selector::compile(SelectorText::of(request));
  if (!selector) return selector.error();
  if (auto fault = node.subscriptions->check_capacity(*selector)) return *fault;
  // Where a log that was still empty has been replaced, all of its successor is owed.
  const bool from_start = request.domain && request.since &&
                          std::ranges::any_of(request.after, [](const Position& position) {
                            return position.seq == 0;
                          });
  const auto age = from_start ? Millis{std::chrono::years{50}} : Millis{request.since.value_or(0)};
  // A dirty read has no position to acknowledge, so a durable subscription waits for the master.
  // A gateway asks for the same with `persistent`.
  return Options{
      .login = caller.user,
      .scope = {member ? request.domain.value_or("") : request.domain},
      .selector = std::move(*selector),
      .values = request.initial.value_or(true) && !durable,
      .latest = request.latest,
      .dirty_reads = !durable && request.persistent != true,
      .fresh = request.after.empty() && !request.since,
      .plain = asks(request.options, &TopicOptions::skip_named_domains) && !request.domain,
      .member = member,
      .since = node.loop.now() - age,
      .claims = caller.claims};
}

ClientSubscription::ClientSubscription(SubscribeContext& node, const Owner& owner, Options options,
                                       const Request& request, Responder respond)
    : Subscription{node, owner.scheduler, std::move(options)},
      owner_{owner},
      name_{request.sub},
      progress_{request.progress},
      respond_{std::move(respond)},
      timer_{node.loop, [this] { durable_ ? open_durable() : report_skipped(); }} {
  if (!request.group.empty()) {
    group_ =
        std::make_unique<GroupClient>(node, owner.scheduler, static_cast<GroupClient::Sink&>(*this),
                                      *owner.caller, request, this->options().since);
    return;
  }
  if (!request.durable.empty()) {
    durable_ = std::make_unique<Durable>(
        Durable{request.durable, request.after, request.initial.value_or(true)});
    return;
  }
  for (const auto& position : request.after) start_at(position.log, cursor_at(position));
  if (asks(request.options, &TopicOptions::consumable)) {
    consumable_ = std::make_unique<ConsumableTopics>();
    ask_whether_consumable();
  }
}

// An empty topic has no entry that could tell.
void ClientSubscription::ask_whether_consumable() {
  const auto topic = options().selector.exact();
  const auto domain = options().scope.domain.value_or("");
  if (!topic || !node_.router->route(domain).dirty_read) return;
  Request request{.op = Op::describe_topic, .domain = domain, .topic = std::string{*topic}};
  auto answered = [this, topic = request.topic](Reply&& reply) {
    if (reply.state == "consumable") consumable_->add(topic);
  };
  node_.calls->call({std::move(request), {}}, {lifetime_.watch(), std::move(answered)});
}

void ClientSubscription::place() {
  if (ended() || (!group_ && !durable_)) return Subscription::place();
  auto fault = check_rights();
  if (!fault && group_) {
    fault = node_.upstreams->check_one_master(*options().scope.domain, options().selector.text());
  }
  if (fault) end(*fault);
  // One that has ended must let go of its logs now, since their master may be about to go.
  if (ended() || (durable_ && durable_->opened)) return Subscription::place();
  if (group_) return group_->place();
  if (!std::exchange(durable_->asked, true)) open_durable();
}

void ClientSubscription::acknowledge(const Request& request, Responder respond) {
  if (group_ && group_->durable()) return group_->acknowledge(request, respond);
  if (!durable_) {
    return respond(refusal({Code::bad_request, "the subscription '" + name_ +
                                                   "' is not durable; only those take `ack`"}));
  }
  if (!durable_->opened) {
    return respond(refusal(
        {Code::unavailable, "the master has no position for this subscription yet; try again"}));
  }
  auto command = durable_command(Op::ack);
  command.request.log = request.log;
  command.request.seq = request.seq;
  node_.calls->call(std::move(command), std::move(respond));
}

std::optional<Command> ClientSubscription::begin_drop() {
  dropping_ = true;
  if (group_ && group_->durable()) return group_->drop_command();
  return durable_ ? std::optional{durable_command(Op::drop_durable)} : std::nullopt;
}

void ClientSubscription::group_ended(const Error& error) {
  if (dropping_ && error.code == Code::not_found) return close();
  end(error);
}

void ClientSubscription::close() {
  confirm();
  closed_ = true;
  end({});
}

void ClientSubscription::abandon() {
  lifetime_.renew();
  timer_.cancel();
  respond_.reset();
  durable_.reset();
  progress_ = false;
}

void ClientSubscription::on_ended(const Error& error) {
  if (group_) group_->stop();
  if (const auto respond = std::exchange(respond_, std::nullopt)) {
    (*respond)(refusal(error));
  } else if (!closed_) {
    notify(Event::Kind::error, {.error = error});
  }
  owner_.ended(name_);
}

void ClientSubscription::on_entries(LogReader& reader, const Slice& entries, bool initial) {
  if (ended()) return;
  const auto& log = reader.topic_log().log();
  if (consumable_) consumable_->learn_from(entries);
  const auto act = [&](const Slice& run, DirtyView::Verdict verdict) {
    // Seen dirty or not, it waits to be consumed.
    if (consumable_ && ConsumableTopics::marks(run)) verdict = DirtyView::Verdict::deliver;
    if (verdict == DirtyView::Verdict::skip) {
      if (progress_ && skipped_.insert(log).second) timer_.by(node_.loop.now() + Millis{200});
    } else if (verdict == DirtyView::Verdict::deliver) {
      send(log, run, initial);
    } else {
      for (std::uint32_t index = 0; index < run.count; ++index) {
        notify(Event::Kind::correct, to_event(run[index], log));
      }
    }
  };
  is_retraction(*entries.envelope) ? act(entries, DirtyView::Verdict::skip)
                                   : judge(entries, initial, act);
}

void ClientSubscription::send(const std::string& log, const Slice& entries, bool initial) {
  if (entries.envelope->op != Op::erase) {
    node_.counters.delivered += entries.count;
    const auto* reader = initial ? reader_of(log) : nullptr;
    return owner_.client->deliver(
        {name_, log, entries, initial, reader != nullptr && reader->topic_log().stale()});
  }
  for (std::uint32_t index = 0; index < entries.count; ++index) {
    notify(Event::Kind::erased, to_event(entries[index], log));
  }
}

// The first answer counts, so a visitor could speak for any service whose topic it may read.
bool ClientSubscription::takes_requests() const {
  return owner_.client->takes_requests() && !node_.policy.is_visitor(*owner_.caller);
}

void ClientSubscription::group_requests(const Slice& requests) {
  if (!ended() && takes_requests()) {
    owner_.requests.show(requests, *owner_.client, name_, lifetime_);
  }
}

void ClientSubscription::report_skipped() {
  for (const auto& log : std::exchange(skipped_, {})) {
    auto* reader = reader_of(log);
    if (reader != nullptr && reader->live() && !owner_.scheduler.congested()) on_progress(*reader);
  }
}

void ClientSubscription::on_progress(LogReader& reader) {
  if (!progress_ || ended()) return;
  const auto& topic_log = reader.topic_log();
  notify(Event::Kind::progress, {.domain = topic_log.domain(),
                                 .log = topic_log.log(),
                                 .seq = reader.position(),
                                 .time = reader.time()});
}

void ClientSubscription::on_gap(LogReader& reader, const Gap& gap) {
  send_gap(reader.topic_log().domain(), reader.topic_log().log(), gap);
}

void ClientSubscription::group_gap(const std::string& log, const Gap& gap) {
  send_gap(options().scope.domain.value_or(""), log, gap);
}

void ClientSubscription::send_gap(const std::string& domain, const std::string& log,
                                  const Gap& gap) {
  if (ended()) return;
  ++node_.counters.gaps;
  if (gap.reset) forget_dirty_values(domain);
  // Without a `seq` clients forget their position, which is the only way for it to go back.
  const auto seq = gap.rewound ? 0 : gap.through;
  notify(Event::Kind::gap, {.domain = domain, .log = log, .seq = seq, .reset = gap.reset});
}

void ClientSubscription::on_log_gone(const std::string& log,
                                     const std::optional<std::string>& domain, Seq position) {
  // The position went with the log, so the master that is there now needs one.
  if (durable_ && durable_->logs.erase(log) > 0) timer_.soon();
  if (position == 0 || (domain && !may_read(*domain))) return;
  ++node_.counters.gaps;
  if (domain) forget_dirty_values(*domain);
  notify(Event::Kind::gap, {.domain = domain.value_or(""), .log = log, .reset = true});
}

bool ClientSubscription::show_dirty(const Slice& writes, bool /*inherited*/) {
  if (ended() || (consumable_ && consumable_->may_cover(writes))) return false;
  const auto names = readable(writes.envelope->domain);
  if (names.none()) return false;
  // The dirty log is its interest's, which rights do not narrow.
  for (auto rest = writes; !rest.empty();) {
    const auto run = take_alike(rest, names);
    if (!names.admits(run.front().topic)) continue;
    node_.counters.delivered += run.count;
    owner_.client->deliver({name_, {}, run});
  }
  return true;
}

void ClientSubscription::dirty_refuted(DirtyView& view, const DirtyView::Shown& shown) {
  // A plain subscription overhears this node's dirty reads, and has no claim to the master's value.
  if (options().plain || !readable(shown.name.first).admits(shown.name.second)) {
    view.settle(shown);
    return;
  }
  const auto& [domain, topic] = shown.name;
  Request get{.op = Op::get, .domain = domain, .topic = topic};
  get.xpath = options().selector.text().xpath;
  get.options = {.literal_topic = true};
  auto answered = [this, &view, shown](Reply&& reply) { correct(view, shown, std::move(reply)); };
  node_.calls->call({std::move(get), *owner_.caller}, {view.watch(), std::move(answered)});
}

// Without the master's own word on the topic, the view asks again later.
void ClientSubscription::correct(DirtyView& view, const DirtyView::Shown& shown, Reply&& values) {
  const auto& [domain, topic] = shown.name;
  if (!values.messages || values.stale || ended() || !readable(domain).admits(topic)) return;
  auto* value = values.messages->empty() ? nullptr : &values.messages->front();
  if ((value != nullptr && value->dirty) || !view.settle(shown)) return;
  if (value == nullptr) {
    notify(Event::Kind::correct, {.domain = domain, .topic = topic, .erased = true});
  } else if (shown.mid.empty() || value->mid != shown.mid) {
    notify(Event::Kind::correct, std::move(*value));
  }
}

void ClientSubscription::notify(Event::Kind kind, Event event) {
  event.kind = kind;
  event.sub = name_;
  owner_.client->notify(event);
}

}  // namespace blaster
