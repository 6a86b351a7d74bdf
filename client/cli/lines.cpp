#include "client/cli/lines.hpp"

#include <cstring>
#include <filesystem>
#include <iostream>

#include "client/cli/command.hpp"

namespace blaster::cli {

Lines::Lines(const std::string& path, std::size_t max_bytes)
    : name_{path == "-" ? "standard input" : path},
      max_bytes_{max_bytes},
      input_{std::cin.rdbuf()} {
  if (path == "-") return;
  file_.open(path, std::ios::binary);
  if (!file_) usage_error("cannot read " + path + ": " + std::strerror(errno));
  if (std::filesystem::is_directory(path)) usage_error(path + " is a folder; name a file of lines");
  if (std::filesystem::is_regular_file(path)) size_ = std::filesystem::file_size(path);
  input_ = file_.rdbuf();
}

std::optional<std::string> Lines::next() {
  for (std::string line; read_line(line);) {
    if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);  // Joined files have several.
    if (line.find('\0') != std::string::npos || line.starts_with("\xff\xfe") ||
        line.starts_with("\xfe\xff")) {
      usage_error(name_ + " is UTF-16 or binary, to judge by line " + std::to_string(number_) +
                  "; save it as UTF-8 text");
    }
    if (line.find_first_not_of(" \t") != std::string::npos) return line;
  }
  return {};
}

bool Lines::read_line(std::string& line) {
  line.clear();
  ++number_;
  for (auto byte = input_->sbumpc(); byte != EOF; byte = input_->sbumpc()) {
    ++read_;
    if (std::exchange(after_return_, byte == '\r') && byte == '\n') continue;
    if (byte == '\r' || byte == '\n') return true;
    if (line.size() == max_bytes_) {
      throw client::Failure{
          {Code::too_large, "line " + std::to_string(number_) + " of " + name_ +
                                " is longer than the node's limits/messageBytes, " +
                                std::to_string(max_bytes_)}};
    }
    line.push_back(static_cast<char>(byte));
  }
  return !line.empty();
}

std::optional<double> Lines::share_read() const {
  if (size_ == 0) return {};
  return std::min(1.0, static_cast<double>(read_) / static_cast<double>(size_));
}

}  // namespace blaster::cli
