#pragma once

// Settings as short texts, and checks on what becomes of them.

#include <boost/test/unit_test.hpp>
#include <initializer_list>
#include <string>

#include "config/config.hpp"
#include "config/text.hpp"
#include "test/support/words.hpp"

namespace blaster::test {

inline Config accepted(const std::string& text, const Names& flags = {}) {
  auto config = parse_config(text, "node.properties", flags);
  BOOST_TEST_REQUIRE(bool{config}, (config ? "" : config.error().message));
  return *config;
}

// Returns the message, which must hold all of `parts`.
inline std::string refused(const std::string& text, std::initializer_list<std::string_view> parts,
                           const Names& flags = {}) {
  const auto config = parse_config(text, "node.properties", flags);
  BOOST_TEST_REQUIRE(!config, "accepted: " << text);
  const std::string& message = config.error().message;
  for (const auto part : parts) {
    BOOST_TEST(text::contains(message, part), "no '" << part << "' in: " << message);
  }
  return message;
}

inline std::string node(const std::string& id, const std::string& inside) {
  return "cluster.node[" + id + "]=<clusternode id='" + id + "'>" + inside + "</clusternode>\n";
}

inline std::string address(const std::string& url, const std::string& type = "WEBSOCKET") {
  return "<connect><qos><address type='" + type + "'>" + url + "</address></qos></connect>";
}

inline std::string rule(const std::string& attributes, const std::string& inside) {
  return "<master " + attributes + ">" + inside + "</master>";
}

inline std::string master(const std::string& domain, const std::string& attributes = "") {
  return rule(attributes, "<key queryType='DOMAIN' domain='" + domain + "'/>");
}

}  // namespace blaster::test
