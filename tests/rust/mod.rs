mod config;
mod listing;
mod protocol;
mod scan;
mod scripts;
mod server;
mod store;
