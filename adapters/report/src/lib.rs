//! offsim's reports: names and lines from debug information, as text, JSON, SARIF, JUnit and HTML.
