stapes_library(report
  SOURCES breakdown.c confusions.c differences.c evaluation_page.c html.c line.c page.c plot.c
          scoreboard.c sounds.c timeline.c worst.c
  USES stapes_eval)

# The style sheet becomes a list of bytes for page.c.
file(READ style.css style HEX)
string(REGEX REPLACE "(..)" "0x\\1," style "${style}")
file(CONFIGURE OUTPUT style.inc CONTENT "${style}\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS style.css)
target_include_directories(stapes_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
