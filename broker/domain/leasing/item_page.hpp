#pragma once

#include "broker/domain/leasing/checks.hpp"
#include "client/wire/reply.hpp"

namespace blaster::work {

// The reply to a `list`, as it is filled in the order of the names.
class ItemPage {
 public:
  explicit ItemPage(const Request& request)
      : limit_{static_cast<std::size_t>(request.limit.value_or(kDefaultLimit))} {
    reply_.items.emplace();
  }

  // Null if the page is full, which then has a `next`.
  Item* add(std::string_view name) {
    auto& items = *reply_.items;
    if (items.size() < limit_) return &items.emplace_back(Item{.name = std::string{name}});
    reply_.next = items.back().name;
    return nullptr;
  }
  Reply take() { return std::move(reply_); }

 private:
  std::size_t limit_;
  Reply reply_;
};

}  // namespace blaster::work
