#pragma once

#include <fstream>
#include <optional>
#include <string>
#include <string_view>

namespace blaster::cli {

// The lines of a file or, for "-", of standard input, read as they come. LF, CRLF and CR all end a
// line; a UTF-8 byte order mark and blank lines are dropped. Throws client::Failure.
class Lines {
 public:
  Lines(const std::string& path, std::size_t max_bytes);

  std::optional<std::string> next();
  // The same into a string that is used again. False at the end.
  bool next(std::string& line);

  std::int64_t number() const { return number_; }  // Of the last line, from 1.
  std::optional<double> share_read() const;        // Empty if the size is not known.

 private:
  bool read_line(std::string& line);
  bool refill();

  std::string name_;
  std::size_t max_bytes_;
  std::ifstream file_;
  std::streambuf* input_;
  std::string block_ = std::string(65536, '\0');
  std::string_view rest_;  // Of the block.
  std::uintmax_t size_ = 0;
  std::uintmax_t read_ = 0;
  std::int64_t number_ = 0;
  bool after_return_ = false;
};

}  // namespace blaster::cli
