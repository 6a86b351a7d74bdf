#include "broker/routing/split_durables.hpp"

#include "broker/domain/leasing/checks.hpp"
#include "broker/log/selector.hpp"
#include "broker/routing/router.hpp"

namespace blaster::split_durables {
namespace {

bool concerns_durables(const Request& request) {
  if (request.op == Op::list) return request.kind == "durables";
  return request.group.empty() && (request.op == Op::open_durable ||
                                   request.op == Op::drop_durable || request.op == Op::ack);
}

bool is_survey(const Request& request) {
  return request.op == Op::open_durable && request.log.empty();
}

// A page is whole only up to where the first of its parts ends.
void cut_to_page(Reply& page, std::size_t limit) {
  const auto key = [](const Item& item) { return item.name + '\0' + item.user.value_or(""); };
  const auto place = [&](const Item& item) { return std::pair{key(item), item.log}; };
  auto& items = *page.items;
  std::ranges::sort(items, {}, place);
  const auto same = [&](const Item& one, const Item& other) { return place(one) == place(other); };
  items.erase(std::unique(items.begin(), items.end(), same), items.end());
  if (items.size() > limit) {
    // The positions of one subscription stay on one page.
    const auto rest = std::ranges::upper_bound(items, key(items.front()), {}, key);
    if (rest != items.end()) {
      const auto next = std::max(key(*rest), key(items[limit]));
      page.next = std::min(next, page.next.value_or(next));
    }
  }
  if (page.next) std::erase_if(items, [&](const Item& item) { return key(item) >= *page.next; });
}

// Makes one answer of those of the masters.
class Tally {
 public:
  Tally(Request request, std::size_t parts, Responder respond)
      : request_{std::move(request)}, left_{parts}, respond_{std::move(respond)} {}

  void add(Reply&& part, bool by_content) {
    if (left_ == 0) return;
    if (part.error) {
      note(std::move(*part.error), by_content);
    } else if (is_settled_by(part)) {
      left_ = 0;
      return respond_(is_survey(request_) ? verdict(kResumed) : std::move(part));
    } else {
      take(std::move(part));
    }
    if (--left_ == 0) respond_(sum());
  }

 private:
  static Reply verdict(std::string_view state) { return {.state = std::string{state}}; }

  // A survey with `force` is after refusals, so it hears every master.
  bool is_settled_by(const Reply& part) const {
    if (!is_survey(request_)) return !request_.log.empty();
    return !request_.force && (part.seq || part.state == kResumed);
  }

  void note(Error error, bool by_content) {
    if (error.code == Code::unavailable || error.code == Code::timeout) {
      out_of_reach_ = std::move(error);
    } else if (error.code == Code::bad_request && !is_survey(request_)) {
      not_its_log_ = std::move(error);
    } else if (error.code == Code::conflict || (by_content && error.code == Code::forbidden)) {
      dead_end_ = std::move(error);
    } else {
      refused_ = std::move(error);
    }
  }

  void take(Reply&& part) {
    answered_ = true;
    partial_ = partial_ || part.state == kUnsure || part.stale == true;
    if (part.items) std::ranges::move(*part.items, std::back_inserter(items_));
    if (part.next) next_ = std::min(*part.next, next_.value_or(*part.next));
  }

  Reply sum() {
    if (refused_) return refusal(*refused_);
    if (out_of_reach_ && (!answered_ || request_.op == Op::drop_durable)) {
      return refusal(*out_of_reach_);
    }
    if (!answered_) return {.error = not_its_log_ ? not_its_log_ : dead_end_};
    if (request_.op == Op::drop_durable) return {};
    const bool partial = partial_ || out_of_reach_;
    if (is_survey(request_)) return verdict(partial ? kUnsure : kNew);
    Reply page{.next = std::move(next_)};
    page.items = std::move(items_);
    if (partial) page.stale = true;
    cut_to_page(page, static_cast<std::size_t>(request_.limit.value_or(work::kDefaultLimit)));
    return page;
  }

  Request request_;
  std::size_t left_;
  Responder respond_;
  bool answered_ = false;
  bool partial_ = false;  // A relay could not reach all of its masters.
  std::vector<Item> items_;
  std::optional<std::string> next_;
  Fault refused_;
  Fault out_of_reach_;
  Fault not_its_log_;
  Fault dead_end_;  // A loop, or a master that this node may not read: no log comes that way.
};

}  // namespace

// Only a survey goes by the topic: a shared interest may bring logs that the topic cannot be in.
std::vector<Branch> branches(RoutingContext& node, const Request& request) {
  if (!concerns_durables(request)) return {};
  const auto domain = request.domain.value_or("");
  if (!node.router->looks_at_content(domain)) return {};
  if (!is_survey(request)) return node.upstreams->branches({domain}, std::nullopt, false);
  const auto selector = Selector::compile(SelectorText::of(request));
  if (!selector) return {};
  return node.upstreams->branches({domain}, selector->exact(), false);
}

void call(RoutingContext& node, const std::vector<Branch>& branches, Call call, Responder respond) {
  if (is_survey(call.request)) call.request.stop = true;
  const auto asker = respond.asker();
  const auto tally = std::make_shared<Tally>(call.request, branches.size(), std::move(respond));
  for (const auto& branch : branches) {
    auto add = [tally, by_content = branch.by_content](Reply&& part) {
      tally->add(std::move(part), by_content);
    };
    node.calls->send(*branch.upstream, Call{call}, {asker, std::move(add)});
  }
}

}  // namespace blaster::split_durables
