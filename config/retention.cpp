// Settings for one domain's log and values, as in `log/maxAge[RADAR]=1h`.

#include "config/reading.hpp"

namespace blaster::loading {
namespace {

Result<std::string> domain_named_by(const Property& property) {
  const std::string domain{index_of(property)};
  if (domain.find('*') != std::string::npos) {
    return property.error("this takes one domain and no pattern; for all, leave out the brackets");
  }
  return domain == "(default)" ? std::string{} : domain;
}

}  // namespace

Fault read_retention(Reading& reading) {
  Limits& common = reading.draft.config.limits;
  std::map<std::string, Limits> by_domain;
  const auto settings = retention_settings(common);
  for (std::size_t row = 0; row < settings.size(); ++row) {
    for (const Property* property : reading.properties.family(settings[row].key)) {
      const auto domain = domain_named_by(*property);
      if (!domain) return domain.error();
      const auto value = reading.properties.value_of(*property);
      if (!value) return value.error();
      if (value->empty()) continue;
      Limits& own = by_domain.try_emplace(*domain, common).first->second;
      if (auto fault = retention_settings(own)[row].assign(*value)) {
        return property->error(fault->message);
      }
    }
  }
  common.by_domain = std::make_shared<const std::map<std::string, Limits>>(std::move(by_domain));
  return std::nullopt;
}

}  // namespace blaster::loading
