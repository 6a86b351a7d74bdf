blaster_library(blaster_config
  LINKS blaster_wire XercesC::XercesC pugixml::pugixml PkgConfig::RE2 fmt::fmt Boost::headers)
