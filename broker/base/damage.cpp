#include "broker/base/damage.hpp"

#include <fmt/core.h>

namespace blaster {

Error report_damage(const DomainContext& context, const Damaged& damage) {
  auto text = fmt::format(
      "a record of domain '{}' is damaged ({}); restore the store from a "
      "backup, or delete the queue or registry with `force`",
      context.id.name, damage.what());
  context.loop.log(Severity::error, text);
  return {Code::unavailable, std::move(text)};
}

void for_each_sound(const DomainContext& context, KeyRange range,
                    const std::function<void(std::string_view, std::string_view)>& visit) {
  const auto visit_all = [&](auto key, auto value) { return visit(key, value), true; };
  context.journal.scan_intact(std::move(range), visit_all, [](std::string_view /*lost*/) {});
}

}  // namespace blaster
